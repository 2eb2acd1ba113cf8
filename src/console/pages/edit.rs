//! Editing one pool's settings. The browser gets and sends single values, never the document.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use super::figures::plural;
use super::form::{FieldState, groups};
use super::parts::{Tone, differences, notice, prose, service_name};
use super::pool_tables::in_force;
use super::{Problem, Visit, name_of, pool_link};
use crate::config::Fault;
use crate::config::edit::{Changes, Written};
use crate::console::editing::{Proposal, Refusal, Subject};
use crate::console::history::Change;

/// Shows the form with the document's current values. The query may suggest others.
pub(in crate::console) async fn open(visit: Visit) -> Result<Response, Problem> {
    let keys = visit.pool()?.1.target.keys().iter();
    let suggested = keys.filter_map(|key| Some(((*key).to_owned(), value(visit.fields.find(key)?)))).collect();
    fresh_form(&visit, suggested, &[]).await
}

/// Shows the form as it was sent, with what saving it would do.
pub(in crate::console) async fn review(visit: Visit) -> Result<Response, Problem> {
    let ((service, pool), proposal) = (visit.pool()?, submitted(&visit)?);
    let verdict = async { Subject::of(service, pool)?.review(proposal.changes.clone()).await }.await;
    Ok(page(&visit, &proposal, &verdict, &[])?.into_response())
}

pub(in crate::console) async fn save(visit: Visit) -> Result<Response, Problem> {
    let ((service, pool), proposal) = (visit.pool()?, submitted(&visit)?);
    let to_pool = |more: &[_]| Redirect::to(&pool_link("pool", &service.id, &pool.target, more)).into_response();
    if proposal.changes.is_empty() {
        return Ok(to_pool(&[]));
    }
    match visit.save(service, pool, proposal.clone()).await {
        Ok(id) => Ok(to_pool(&[("saved", &id.to_string())])),
        Err(Refusal::Conflict(theirs)) => {
            Ok((StatusCode::CONFLICT, fresh_form(&visit, proposal.changes, &theirs).await?).into_response())
        }
        Err(refusal) => Ok((status_of(&refusal), page(&visit, &proposal, &Err(refusal), &[])?).into_response()),
    }
}

fn value(typed: &str) -> Option<String> {
    Some(typed.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Reads the form. Each key must come with the value that the form began with, in `was.KEY`, so that a change cannot
/// overwrite somebody else's unnoticed.
fn submitted(visit: &Visit) -> Result<Proposal, Problem> {
    let (mut seen, mut changes) = (Changes::new(), Changes::new());
    for key in visit.pool()?.1.target.keys() {
        match (visit.fields.find(&format!("was.{key}")).map(value), visit.fields.find(key).map(value)) {
            (Some(was), typed) => {
                changes.extend(typed.filter(|typed| *typed != was).map(|typed| ((*key).to_owned(), typed)));
                seen.insert((*key).to_owned(), was);
            }
            (None, Some(_)) => return Err(Problem(StatusCode::BAD_REQUEST, "The form is incomplete. Load it again.")),
            (None, None) => {}
        }
    }
    Ok(Proposal { seen, changes, reverts: None })
}

async fn fresh_form(visit: &Visit, mut changes: Changes, theirs: &[Change]) -> Result<Response, Problem> {
    let (service, pool) = visit.pool()?;
    let opened = async {
        let subject = Subject::of(service, pool)?;
        Ok((subject.written().await?, subject))
    };
    let (written, subject) = match opened.await {
        Ok(opened) => opened,
        Err(refusal) => return Ok(visit.refusal_page("These settings cannot be edited", &refusal)),
    };
    let editable = written.into_iter().filter(|(_, written)| *written != Written::Withheld);
    let seen: Changes = editable.map(|(key, written)| (key.to_owned(), written.value().map(str::to_owned))).collect();
    changes.retain(|key, new| seen.get(key).is_some_and(|old| old != new));
    let verdict = subject.review(changes.clone()).await;
    Ok(page(visit, &Proposal { seen, changes, reverts: None }, &verdict, theirs)?.into_response())
}

pub(super) fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::ReadOnly(_) | Refusal::Conflict(_) => StatusCode::CONFLICT,
        Refusal::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Refusal::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

pub(super) fn explain(refusal: &Refusal) -> Markup {
    let words = html! {
        @match refusal {
            Refusal::ReadOnly(why) | Refusal::Failed(why) => (why),
            Refusal::Invalid(faults) => div { @for fault in faults { p { (prose(&fault.to_string())) } } },
            Refusal::Conflict(theirs) => div { p { "These settings have been changed since:" } (differences(theirs)) },
        }
    };
    notice(Tone::Bad, words)
}

fn page(
    visit: &Visit,
    proposal: &Proposal,
    verdict: &Result<Vec<Fault>, Refusal>,
    theirs: &[Change],
) -> Result<Markup, Problem> {
    let (service, pool) = visit.pool()?;
    let address = |page| pool_link(page, &service.id, &pool.target, &[]);
    let (tone, remarks) = match verdict {
        Ok(warnings) => (Tone::Warn, &warnings[..]),
        Err(Refusal::Invalid(faults)) => (Tone::Bad, &faults[..]),
        Err(_) => (Tone::Bad, &[][..]),
    };
    let field_state = |key: &str| {
        let was = proposal.seen.get(key);
        FieldState {
            was: was.map(|was| was.as_deref().unwrap_or_default()),
            typed: proposal.changes.get(key).or(was).and_then(Option::as_deref).unwrap_or_default(),
            in_force: in_force(pool, key),
            remark: remarks.iter().find(|it| it.key.as_deref() == Some(key)).map(|it| (tone, it.cause.as_str())),
        }
    };
    let (changes, title) = (proposal.differences(), format!("Edit {}", name_of(&pool.target)));
    let content = html! {
        div.title { div {
            p.crumbs { (service_name(service)) " / " a href=(address("pool")) { (name_of(&pool.target)) } " /" }
            h1 { "Settings" }
        } }
        @if !theirs.is_empty() {
            (notice(Tone::Bad, html! { div {
                p { strong { "Nothing was saved: somebody changed this pool while you were editing." } }
                (differences(theirs))
                p { "The form now has their changes, and yours on top. Look it over, then save again." }
            } }))
        }
        form #settings method="post" action=(address("edit")) data-review-at=(address("review")) {
            (visit.csrf())
            div {
                @for (name, fields) in groups(&pool.target) {
                    fieldset.card { legend { (name) } div.fields { @for field in *fields { (field.render(field_state(field.key))) } } }
                }
            }
            aside.card.padded {
                h2 { "Your changes" }
                div #review data-review aria-live="polite" {
                    @if changes.is_empty() { p.muted { "None yet. An empty field returns to its default." } }
                    @else { (differences(&changes)) }
                    @for warning in verdict.iter().flatten() { (notice(Tone::Warn, html! { span { (prose(&warning.to_string())) } })) }
                    @if let Err(refusal) = verdict { (explain(refusal)) }
                    @else if !changes.is_empty() { p.muted { "This is valid. Once you save it, " (plural(service.instances.len(), "instance")) " will follow." } }
                }
                div.actions {
                    button #save .primary { "Save" }
                    noscript { button formaction=(address("review")) { "Review" } }
                    a.button href=(address("pool")) { "Cancel" }
                }
            }
        }
    };
    Ok(visit.page("pools", &title, content))
}
