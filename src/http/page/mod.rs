//! The pages that people read. Each is one document, with its style, script and charts inside.

mod chart;
mod connections;
pub mod denied;
mod finding;
mod incidents;
mod layout;
mod parts;
mod route;
mod runbook;
mod sizing;
mod status;

pub use self::layout::Frame;
pub use self::route::{Parameters, Route};
use super::reply::Response;
use crate::fleet::Fleet;

pub async fn respond(frame: &Frame<'_>, fleet: &Fleet, parameters: Parameters<'_>) -> Response {
    match frame.route {
        Route::Status => status::respond(frame, fleet, parameters).await,
        Route::Incidents => incidents::list::respond(frame, fleet, parameters).await,
        Route::Incident { connection, id } => {
            incidents::detail::page(frame, fleet, connection, *id, parameters).await
        }
        Route::Report { connection, id } => incidents::detail::markdown(fleet, connection, *id).await,
        Route::Sizing => sizing::respond(frame, fleet, parameters).await,
        Route::Runbook => runbook::respond(frame),
    }
}
