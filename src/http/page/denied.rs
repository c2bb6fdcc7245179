//! What a caller without access gets: the reason, and links to the public routes.

use hyper::header::WWW_AUTHENTICATE;
use hyper::{HeaderMap, StatusCode};
use maud::html;

use super::layout::Frame;
use super::parts;
use super::route::Route;
use crate::http::access::Denial;
use crate::http::reply::{self, Response};
use crate::http::web::BASIC_CHALLENGE;

/// Sent by the page's own refresh.
const REFRESH_HEADER: &str = "x-requested-with";

pub fn respond(frame: &Frame, denial: &Denial, headers: &HeaderMap) -> Response {
    let (status, title) = match denial {
        Denial::NoCredential => (StatusCode::UNAUTHORIZED, "Log in"),
        Denial::WrongCredential => (StatusCode::UNAUTHORIZED, "Wrong token or password"),
        // As an exporter's, this route answers everyone.
        Denial::Forbidden(_) if *frame.route == Route::Status => (StatusCode::OK, "This page is private"),
        Denial::Forbidden(_) => (StatusCode::FORBIDDEN, "This page is private"),
    };
    let public = [frame.metrics_path, "/sd", "/runbook", "/-/healthy", "/-/ready"];
    let content = html! {
        article #denied .card.prose {
            h1 { (title) }
            p { (parts::with_code(denial.message())) }
            @if status == StatusCode::UNAUTHORIZED { p { a.button href="" { "Try again" } } }
            ul { @for path in public {
                li { a href={ (frame.route.root()) (path.trim_start_matches('/')) } { (path) } }
            } }
        }
    };
    let response = frame.page(status, title, content);
    // The challenge makes a browser ask for the token, which a refresh must not do every few seconds.
    if status == StatusCode::UNAUTHORIZED && !headers.contains_key(REFRESH_HEADER) {
        reply::with(response, WWW_AUTHENTICATE, BASIC_CHALLENGE)
    } else {
        response
    }
}
