//! `poolscope top`: one live screen.
//!
//! `rows` copies what the workers have published, and `ask` diagnoses the selected row. `state` holds both
//! and takes the keys, `draw` turns it into lines, and `screen` owns the terminal.

mod ask;
mod draw;
mod rows;
mod screen;
mod state;

use std::io;
use std::time::Duration;

use ratatui::crossterm::event::{Event, KeyEventKind};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

pub use self::screen::check_terminal;
use self::screen::{Input, Screen};
use self::state::{Effect, State};
use crate::fleet::Fleet;

const REFRESH: Duration = Duration::from_millis(500);

/// Shows the fleet until the user quits, a signal comes, or the terminal goes away.
pub async fn show(fleet: &Fleet) -> io::Result<()> {
    let mut screen = Screen::open()?;
    let mut state = State::new(&fleet.roster());
    let mut refreshes = interval(REFRESH);
    refreshes.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // One diagnosis at a time.
    let mut asking = JoinSet::new();
    let mut asked_about = None;
    loop {
        let effect = tokio::select! {
            _ = refreshes.tick() => {
                state.refresh(&fleet.roster());
                Effect::Ask
            }
            Some(answer) = asking.join_next() => {
                answer.into_iter().for_each(|answer| state.take(answer));
                Effect::None
            }
            input = screen.next_input() => match input {
                Input::Event(Event::Key(key)) if key.kind != KeyEventKind::Release => state.press(key),
                Input::Event(_) => Effect::None,
                Input::Suspend => Effect::Suspend,
                Input::End => Effect::Quit,
            },
        };
        match effect {
            Effect::None => {}
            Effect::Ask => {
                let is_new = |id| asking.is_empty() || asked_about.as_ref() != Some(id);
                if let Some(row) = state.question().filter(|row| is_new(&row.id)) {
                    asked_about = Some(row.id.clone());
                    asking.abort_all();
                    asking.spawn(ask::about(fleet.roster(), row.id.clone()));
                }
            }
            Effect::Repaint => screen.forget()?,
            Effect::Suspend => screen.suspend()?,
            Effect::Quit => return Ok(()),
        }
        // A held key must not queue up frames, and a terminal that has gone can't be told so.
        if !screen.has_input() && screen.draw(|size| draw::screen(&mut state, size)).is_err() {
            return Ok(());
        }
    }
}
