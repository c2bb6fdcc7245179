//! The table of tools: what each takes, when it is listed, and who answers it.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::arguments::{Argument, Arguments, CONNECTION, DATABASE, FRESH, GROUP, LIMIT, flag, text};
use super::output;
use crate::fleet::{Mode, Roster};
use crate::inspect::select::{Need, Selection, select};
use crate::inspect::{Refusal, connections, diagnose, health, incidents, settings, sizing, status, targets};
use crate::model::SocketFilter;

type Answer<'a> = BoxFuture<'a, Result<Value, Refusal>>;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub arguments: &'static [Argument],
    pub output: fn() -> Map<String, Value>,
    pub listed: fn(&Roster, Mode) -> bool,
    pub call: for<'a> fn(&'a Roster, &'a Arguments) -> Answer<'a>,
}

const ALWAYS_FRESH: Argument = flag("fresh", "Has no effect: this tool always reads the server.");

pub const HEALTH_CHECK: Tool = Tool {
    name: "health_check",
    description: "A database server's connections by state, its ceiling, its longest idle transaction and \
        running query, and its buffer cache hit ratio. Use it to see whether a PostgreSQL, MySQL, MariaDB or \
        SQL Server is near its connection limit or held up by open transactions. It returns counts and times \
        alone: no user names, addresses or statement text.",
    arguments: &[CONNECTION, text("source", "The same as `connection`."), GROUP, FRESH],
    output: output::single_or_group::<health::Health>,
    listed: |roster, _| Need::HealthCheck.candidates(roster).next().is_some(),
    call: |roster, args| {
        let ask = |subject| health::read(subject, args.flag("fresh"));
        async move { selection(roster, Need::HealthCheck, args)?.answer(ask).await }.boxed()
    },
};

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "listConnections",
        description: "The poolers and databases that poolscope watches, with their groups, links, opt-ins and \
            whether each is up. Use it first, to find the `connection` or `group` that other tools take. It \
            returns host names, ports, database names and monitoring user names, and never a password.",
        arguments: &[text("pattern", "Only names that hold this text, in any letter case."), LIMIT],
        output: output::plain::<targets::Targets>,
        listed: |_, _| true,
        call: |roster, args| {
            async move { Ok(json!(targets::list(roster, args.text("pattern"), args.limit()))) }.boxed()
        },
    },
    Tool {
        name: "poolerStatus",
        description: "PgBouncer's pools, databases and traffic, with a summary for each database: clients \
            active and waiting, the longest wait, and servers in use. Use it to see whether and where clients \
            are queueing for a connection. It returns database and user names and backend hosts, and no \
            client addresses.",
        arguments: &[CONNECTION, GROUP, DATABASE, FRESH, LIMIT],
        output: output::single_or_group::<status::Status>,
        listed: |_, _| true,
        call: |roster, args| {
            let ask =
                |subject| status::read(subject, args.text("database"), args.limit(), args.flag("fresh"));
            async move { selection(roster, Need::Pooler, args)?.answer(ask).await }.boxed()
        },
    },
    Tool {
        name: "poolerConnections",
        description: "PgBouncer's client and server connections one by one, read now: waiters first, longest \
            first, with counts by state. Use it to see who is waiting and who holds the servers; for counts \
            alone, poolerStatus is cheaper. It returns private data: client addresses, user names and \
            application names, which clients choose themselves. It returns no statement text.",
        arguments: &[
            CONNECTION,
            GROUP,
            DATABASE,
            text(
                "state",
                "Only rows in this state, such as `waiting`, `active` or `idle`. Counts cover all.",
            ),
            ALWAYS_FRESH,
            LIMIT,
        ],
        output: output::single_or_group::<connections::Connections>,
        listed: |_, _| true,
        call: |roster, args| {
            let [database, state] = ["database", "state"].map(|name| args.text(name).map(str::to_owned));
            let filter = SocketFilter { database, state, limit: args.limit() };
            let ask = move |subject| connections::read(subject, filter.clone());
            async move { selection(roster, Need::Pooler, args)?.answer(ask).await }.boxed()
        },
    },
    Tool {
        name: "poolerConfig",
        description: "PgBouncer's settings that differ from their defaults, or all of them. Use it to check \
            pool sizes, limits, the pool mode and timeouts before advising a change. It returns file paths, \
            listen addresses and the names of admin users, and no password.",
        arguments: &[
            CONNECTION,
            GROUP,
            text("pattern", "Only settings whose name holds this text, in any letter case."),
            flag("all", "Also list settings that are at their default."),
            FRESH,
        ],
        output: output::single_or_group::<settings::Settings>,
        listed: |_, _| true,
        call: |roster, args| {
            let ask =
                |subject| settings::read(subject, args.text("pattern"), args.flag("all"), args.flag("fresh"));
            async move { selection(roster, Need::Pooler, args)?.answer(ask).await }.boxed()
        },
    },
    HEALTH_CHECK,
    Tool {
        name: "diagnose",
        description: "Why clients wait for a connection now, and who is to blame: a lock chain and its head, \
            idle transactions, slow queries, a small pool, a pause, a limit, or a full or unreachable server. \
            Use it first when clients are queueing or timing out; it takes up to about 2 s. Asked about a \
            database, it also reports lock chains, long idle transactions and a nearly full server. It \
            advises and never acts. It returns private data: pids, client addresses, user names and \
            application names, which clients choose themselves. It returns no statement text.",
        arguments: &[CONNECTION, GROUP, DATABASE, ALWAYS_FRESH, LIMIT],
        output: output::single_or_group::<diagnose::Diagnosis>,
        listed: |_, _| true,
        call: |roster, args| {
            let ask = |subject| diagnose::read(roster, subject, args.text("database"), args.limit());
            async move {
                if args.text("connection").or(args.text("group")).is_some() {
                    return selection(roster, Need::Diagnose, args)?.answer(ask).await;
                }
                diagnose::read_every(roster, args.text("database"), args.limit()).await.map(|all| json!(all))
            }
            .boxed()
        },
    },
    Tool {
        name: "incidents",
        description: "Past and open stalls of poolers and databases, each with the diagnosis that was captured \
            while it lasted. Use it when clients waited earlier and `diagnose` finds nothing now: list with \
            `detail: summary`, then open one by `connection` and `id`. An old finding's pid may be another \
            connection's by now, so never act on it. It returns private data: pids, client addresses, user names \
            and application names, which clients choose themselves, and by opt-in statements without literals.",
        arguments: &[
            text("connection", "A target's name. Without it, all targets."),
            GROUP,
            DATABASE,
            Argument { name: "id", kind: "integer", description: "One incident, with its timeline." },
            text("since", "RFC 3339, or a span back from now such as 12h."),
            text("until", "As `since`."),
            text("cause", "Only this cause."),
            Argument { name: "min_wait_s", kind: "number", description: "The least longest wait." },
            text("order", "newest (default), or worst by the sum of all waits."),
            text("detail", "full (default), or summary, without findings."),
            flag("fresh", "Has no effect."),
            LIMIT,
        ],
        output: output::single_or_group::<incidents::tool::Incidents>,
        listed: |roster, mode| mode == Mode::Scheduled || roster.shared.history.is_on_disk(),
        call: |roster, args| {
            async move {
                let typed = args.typed();
                let question = incidents::tool::Question::parse(|name| typed.get(name).map(String::as_str))?;
                incidents::tool::answer(roster, question).await
            }
            .boxed()
        },
    },
    Tool {
        name: "poolSizing",
        description: "What each pool's pool_size should be, from its measured demand, with the pgbouncer.ini lines \
            and whether the servers have room. Use it before advising a size, or for a what-if. `at_least` marks \
            a lower bound. It returns database and user names and backend hosts.",
        arguments: &[
            text("connection", "A pooler, linked database or group. Default: all."),
            DATABASE,
            text("since", "RFC 3339, or a span. Default: 7d."),
            Argument { name: "scale", kind: "number", description: "Multiplies the load and the clients." },
            Argument { name: "poolers", kind: "integer", description: "Pooler processes to plan for." },
            LIMIT,
        ],
        output: output::plain::<sizing::Report>,
        listed: |_, mode| mode == Mode::Scheduled,
        call: |roster, args| {
            async move {
                let typed = args.typed();
                let question = sizing::Question::parse(|name| typed.get(name).cloned())?;
                let none = || Refusal::new("no target is watched", "add a pooler to the config");
                let fleet = roster.polled().next().ok_or_else(none)?;
                Ok(json!(sizing::read(&fleet.shared.history, Some(roster), &question).await?))
            }
            .boxed()
        },
    },
];

fn selection(roster: &Roster, need: Need, args: &Arguments) -> Result<Selection, Refusal> {
    select(roster, need, args.text("connection").or(args.text("source")), args.text("group"))
}

/// DBHub's name for one source's `health_check`.
pub fn per_source_name(source: &str) -> String {
    let id: String = source.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    format!("{}_{id}", HEALTH_CHECK.name)
}
