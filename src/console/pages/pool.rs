//! One pool, across a service's instances.

use maud::{Markup, html};
use reqwest::Url;

use super::figures::{amount, count, span};
use super::parts::{Tone, alarms, describe, empty, limit, notice, pill, service_name};
use super::{Problem, Visit, charts, history, link, name_of, pool_link, pool_tables};
use crate::config::edit::Target;
use crate::console::editing::{Refusal, Subject};
use crate::console::watch::{Load, PoolView, ServiceView};

pub(in crate::console) async fn show(visit: Visit) -> Result<Markup, Problem> {
    let (service, pool) = visit.pool()?;
    let (name, subject) = (name_of(&pool.target), Subject::of(service, pool));
    let may_edit = visit.may_edit() && subject.is_ok();
    let content = html! {
        div.title {
            div {
                p.crumbs { a href=(link("pools", &[("service", &service.id)])) { (service_name(service)) } " /" }
                h1 { (name) " " span #health data-live { (pill(describe(pool.health))) } }
            }
            div.actions {
                (charts::ranges(&visit, service, pool))
                @if let Some(url) = grafana(&visit, &pool.target) { a.button href=(url) rel="noreferrer" { "Grafana ↗" } }
                @if may_edit { a #edit .button.primary href=(pool_link("edit", &service.id, &pool.target, &[])) { "Edit settings" } }
            }
        }
        (history::just_saved(&visit, service, pool).await)
        div #now data-live {
            @match &pool.load {
                Some(load) => { (figures(load, &pool.target)) (advice(service, pool, may_edit)) }
                None => (notice(Tone::Bad, html! { "Every instance that has this pool is down. The table below says why." })),
            }
        }
        (charts::all(&visit, service, pool))
        div #details data-live {
            (pool_tables::instances(service, pool))
            div.columns {
                @if pool.target != Target::Web { div { (pool_tables::sites(pool)) (pool_tables::jobs(service, pool)) } }
                div { (recent_alarms(service, pool)) (pool_tables::settings(pool)) }
            }
            @if let Err(Refusal::ReadOnly(why)) = subject { p.muted { (why) } }
        }
    };
    Ok(visit.page("pools", name, content))
}

fn grafana(visit: &Visit, target: &Target) -> Option<String> {
    let mut url = Url::parse(&visit.console.settings.get().grafana_url?).ok()?;
    if let Target::Pool(name) = target {
        url.query_pairs_mut().append_pair("var-pool", name);
    }
    Some(url.into())
}

fn figures(load: &Load, target: &Target) -> Markup {
    let (levels, is_web) = (load.levels, *target == Target::Web);
    html! {
        dl.figures.card {
            div { dt { (if is_web { "In flight" } else { "Busy threads" }) } dd { (count(levels.active)) span.muted { " / " span #max { (count(levels.limit_in_force())) } } } }
            div { dt { "Queued" } dd { (count(levels.queued)) span.muted { " / " (limit(levels.capacity)) } } }
            div { dt { "Done" } dd { (amount(load.completed)) span.muted { " /s" } } }
            div { dt { "Rejected" } dd.alert[load.rejected > 0.0] { span #rejected { (amount(load.rejected)) } span.muted { " /s" } } }
            @if !is_web {
                div { dt { "Wait p99" } dd { (span(load.wait.quantile(0.99))) } }
                div { dt { "Run p99" } dd { (span(load.run.quantile(0.99))) } }
            }
        }
    }
}

/// Shows the advice of the instance that needs the most threads, since all instances share their settings.
fn advice(service: &ServiceView, pool: &PoolView, may_edit: bool) -> Markup {
    let advised = pool.live().filter_map(|member| Some((member, member.state().advice.as_ref()?)));
    let Some((member, advice)) = advised.max_by_key(|(_, advice)| (!advice.only_explains, advice.max)) else {
        return html! {};
    };
    let (levels, max) = (member.state().levels, advice.max.to_string());
    let is_short = !advice.only_explains && advice.max > levels.max;
    let mut change = vec![("maximum-pool-size", max.as_str())];
    // A maximum alone would make an adaptive pool's size fixed.
    change.extend(levels.limit.map(|_| ("adaptive", "true")));
    let form = pool_link("edit", &service.id, &pool.target, &change);
    html! {
        div #advice .notice.(if is_short { "hint" } else { "plain" }) {
            span {
                @if !advice.only_explains {
                    strong { "Suggested max: " (advice.max) @if pool.members.len() > 1 { " on each instance" } ". " }
                }
                (advice.reason)
            }
            @if may_edit && is_short { a.button href=(form) { "Review this change" } }
        }
    }
}

fn recent_alarms(service: &ServiceView, pool: &PoolView) -> Markup {
    let are_off = service.instances.iter().filter_map(|it| it.current()).all(|snapshot| snapshot.alarms.is_none());
    html! {
        section.card {
            header { h2 { "Recent alarms" } }
            @match alarms(&service.instances, |alarm| alarm.pool.as_ref() == Some(&pool.target)) {
                Some(list) => (list),
                None if are_off && pool.load.is_some() => (empty("Alarms are off", html! { "Start them, and pass them to " code { "Instance::alarms" } "." })),
                None => (empty("No alarms", html! { "None of the instances that are up has raised one lately." })),
            }
        }
    }
}
