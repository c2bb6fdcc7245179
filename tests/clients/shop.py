"""A small web shop whose checkout keeps a row locked until a line comes on standard input.

It uses Flask, SQLAlchemy and sqlcommenter as their guides show. The argument is the database's URL.
"""

import sys
import threading

from flask import Flask
from google.cloud.sqlcommenter.sqlalchemy.executor import BeforeExecuteFactory
from sqlalchemy import create_engine, event, update
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

engine = create_engine(sys.argv[1])
event.listen(engine, "before_cursor_execute", BeforeExecuteFactory(), retval=True)
app = Flask(__name__)
locked = threading.Event()


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    note: Mapped[str]


@app.post("/checkout/<int:order>")
def checkout(order: int) -> str:
    with Session(engine) as session, session.begin():
        session.execute(update(Order).where(Order.id == order).values(note="paid by card 4111-1111"))
        locked.set()
        # Stands for a call to a payment service that hangs.
        sys.stdin.readline()
    return "paid"


@app.post("/ship/<int:order>")
def ship(order: int) -> str:
    locked.wait()
    with Session(engine) as session, session.begin():
        session.get(Order, order, with_for_update=True)
    return "shipped"


def post(path: str) -> None:
    print(app.test_client().post(path).text, flush=True)


for path in ["/checkout/1", "/ship/1", "/ship/1", "/ship/1"]:
    threading.Thread(target=post, args=[path]).start()
