//! Who changed what, and undoing it.

use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use super::edit::{explain, status_of};
use super::figures::ago;
use super::parts::{Tone, differences, empty, notice, pill, service_name, table};
use super::{NO_SUCH_POOL, Problem, Visit, name_of, pool_link};
use crate::console::editing::{Proposal, Refusal, Subject};
use crate::console::history::Record;
use crate::console::watch::{PoolView, ServiceView};

const UNREADABLE: &str = "The history cannot be read, so edits are off. The console's log says why.";
/// The last second of the year 9999, past which a time cannot be written.
const END_OF_TIME: u64 = 253_402_300_799;

impl Visit {
    async fn records(&self) -> Result<Vec<Record>, Refusal> {
        self.console.editor.history.records().await.map_err(|error| {
            tracing::warn!("the console cannot read its history: {error}");
            Refusal::Failed(UNREADABLE)
        })
    }

    pub(super) async fn save(
        &self,
        service: &ServiceView,
        pool: &PoolView,
        proposal: Proposal,
    ) -> Result<u64, Refusal> {
        self.console.editor.clone().save(Subject::of(service, pool)?, proposal, self.visitor.name.clone()).await
    }

    pub(super) fn refusal_page(&self, title: &str, refusal: &Refusal) -> Response {
        let content = html! {
            div.title { h1 { (title) } }
            (explain(refusal))
            div.actions { a.button href="pools" { "Pools" } a.button href="history" { "History" } }
        };
        (status_of(refusal), self.page("", title, content)).into_response()
    }

    fn revert_button(&self, record: &Record) -> Markup {
        html! {
            @if self.may_edit() {
                form method="post" action="revert" {
                    (self.csrf())
                    button name="id" value=(record.id) aria-label={ "Revert change " (record.id) } { "Revert" }
                }
            }
        }
    }
}

pub(in crate::console) async fn show(visit: Visit) -> Markup {
    let content = html! {
        div.title { div { h1 { "History" } p { "Changes made in this console, the latest first" } } }
        @match visit.records().await {
            Err(refusal) => (explain(&refusal)),
            Ok(records) if records.is_empty() => div.card {
                (empty("No changes yet", html! { "Open a " a href="pools" { "pool" } " and edit its settings. Each change is kept here, and can be reverted." }))
            },
            Ok(records) => div.card.stacking.log {
                (table("History", &["Pool", "Change", "Who", "When", ">Action"], html! {
                    @for record in records.iter().rev() { (row(&visit, record)) }
                }))
            },
        }
    };
    visit.page("history", "History", content)
}

fn row(visit: &Visit, record: &Record) -> Markup {
    let at = SystemTime::UNIX_EPOCH + Duration::from_secs(record.at.min(END_OF_TIME));
    let exactly = humantime::format_rfc3339_seconds(at).to_string();
    html! {
        tr {
            th scope="row" {
                a href=(pool_link("pool", &record.service, &record.target, &[])) { (name_of(&record.target)) }
                small { @match visit.view.service(&record.service) { Some(it) => (service_name(it)), None => (record.service) } }
            }
            td.prose {
                (differences(&record.changes))
                small { "#" (record.id) @if let Some(undone) = record.reverts { ", a revert of #" (undone) } }
                @if !record.is_confirmed { (pill((Tone::Warn, "Unconfirmed: it may not have been saved"))) }
            }
            td.wraps { (record.user) }
            td { time datetime=(exactly) title=(exactly) { (ago(at.elapsed().unwrap_or_default().as_secs())) } }
            td.number { (visit.revert_button(record)) }
        }
    }
}

/// The confirmation of the change whose id is in the request's `saved` field, if there is one.
pub(super) async fn just_saved(visit: &Visit, service: &ServiceView, pool: &PoolView) -> Markup {
    let Ok(id) = visit.fields.get("saved").parse::<u64>() else { return html! {} };
    let is_it = |record: &Record| record.id == id && record.service == service.id && record.target == pool.target;
    html! {
        @if let Some(record) = visit.records().await.unwrap_or_default().into_iter().find(is_it) {
            (notice(Tone::Good, html! {
                strong { (if record.reverts.is_some() { "Reverted." } else { "Saved." }) }
                (differences(&record.changes))
                @if record.reverts.is_none() { (visit.revert_button(&record)) }
            }))
        }
    }
}

pub(in crate::console) async fn revert(visit: Visit) -> Result<Response, Problem> {
    let records = visit.records().await.map_err(|_| Problem(StatusCode::SERVICE_UNAVAILABLE, UNREADABLE))?;
    let record = records.iter().find(|record| visit.fields.get("id").parse() == Ok(record.id));
    let record = record.ok_or(Problem(StatusCode::NOT_FOUND, "The history has no such change."))?;
    let (service, pool) = visit.view.pool(&record.service, &record.target).ok_or(NO_SUCH_POOL)?;
    Ok(match visit.save(service, pool, Proposal::undoing(record)).await {
        Ok(id) => {
            Redirect::to(&pool_link("pool", &service.id, &pool.target, &[("saved", &id.to_string())])).into_response()
        }
        Err(refusal) => visit.refusal_page("Nothing was reverted", &refusal),
    })
}
