//! The fields of the form that edits a pool.

use maud::{Markup, html};

use super::parts::{Tone, prose};
use crate::config::edit::Target;

pub(super) struct Field {
    pub(super) key: &'static str,
    label: &'static str,
    help: &'static str,
    /// The values to choose from. A field with none takes free text.
    choices: &'static [&'static str],
}

type Group = (&'static str, &'static [Field]);

const fn text(key: &'static str, label: &'static str, help: &'static str) -> Field {
    Field { key, label, help, choices: &[] }
}

const fn flag(key: &'static str, label: &'static str, help: &'static str) -> Field {
    Field { key, label, help, choices: &["true", "false"] }
}

const QUEUES: &[&str] = &[
    "ArrayBlockingQueue",
    "LinkedBlockingQueue",
    "LinkedBlockingDeque",
    "ResizableCapacityLinkedBlockingQueue",
    "SynchronousQueue",
    "LinkedTransferQueue",
    "PriorityBlockingQueue",
];
const POLICIES: &[&str] = &["AbortPolicy", "CallerRunsPolicy", "DiscardPolicy", "DiscardOldestPolicy"];

const THREADS: &[Field] = &[
    text("core-pool-size", "Core size", "Threads that stay when idle."),
    text("maximum-pool-size", "Maximum size", "The most threads. It fixes the size, unless Adaptive is true."),
    flag("adaptive", "Adaptive", "Finds how many jobs to run at once, up to the maximum."),
    text("keep-alive-time", "Keep-alive", "How long a surplus thread idles, as in 60s."),
    flag("allow-core-thread-time-out", "Core threads time out", "Whether idle core threads exit too."),
    flag("prestart", "Prestart", "Starts the core threads ahead of need."),
    text("stack-size", "Stack size", "For new threads, as in 2MiB."),
];
const QUEUE: &[Field] = &[
    text("queue-capacity", "Capacity", "A number of jobs, or unbounded."),
    text("max-wait", "Wait budget", "The longest wait to start, as in 500ms."),
    flag("eager", "Eager", "Grows to the maximum before it queues."),
    Field { choices: QUEUES, ..text("work-queue", "Kind", "A Java queue, which is not eager by itself.") },
    flag("priority", "By priority", "Starts urgent jobs first."),
    text("priority-ageing", "Priority ageing", "The wait that counts as one more level."),
    text("weight-budget", "Weight budget", "The most that running jobs may weigh, as in 512MiB."),
];
const WHEN_FULL: &[Field] = &[
    Field { choices: POLICIES, ..text("rejected-handler", "Policy", "What happens to a job that finds no room.") },
    text("max-waiting", "Waiting callers", "The most jobs that CallerRunsPolicy holds."),
];
const REQUESTS: &[Field] = &[
    text("maximum-pool-size", "In flight", "The most requests served at once."),
    text("queue-capacity", "Waiting", "The most requests in line."),
    text("max-wait", "Wait budget", "The longest wait for a turn, as in 500ms."),
    text("retry-after", "Retry after", "What a refusal tells the client, as in 1s."),
];

pub(super) fn groups(target: &Target) -> &'static [Group] {
    match target {
        Target::Pool(_) => &[("Threads", THREADS), ("Queue", QUEUE), ("When it is full", WHEN_FULL)],
        Target::Web => &[("Requests", REQUESTS)],
    }
}

pub(super) struct FieldState<'a> {
    /// What the form began with, or `None` if the key cannot be edited.
    pub(super) was: Option<&'a str>,
    pub(super) typed: &'a str,
    pub(super) in_force: Vec<&'a str>,
    pub(super) remark: Option<(Tone, &'a str)>,
}

impl Field {
    pub(super) fn render(&self, FieldState { was, typed, in_force, remark }: FieldState<'_>) -> Markup {
        let (key, note) = (self.key, format!("note-{}", self.key));
        let is_unset = was.is_some_and(str::is_empty) && !in_force.is_empty();
        let blank = if is_unset { format!("not set (now {})", in_force.join(", ")) } else { "not set".to_owned() };
        let is_invalid = remark.is_some_and(|(tone, _)| tone == Tone::Bad).to_string();
        html! {
            div.field {
                label for=(key) { (self.label) " " code { (key) } }
                @if was.is_none() {
                    input id=(key) placeholder="set in the document" aria-describedby=(note) disabled;
                } @else if self.choices.is_empty() {
                    input id=(key) name=(key) value=(typed) placeholder=(blank) aria-describedby=(note) aria-invalid=(is_invalid)
                        autocomplete="off" autocapitalize="none" spellcheck="false";
                } @else {
                    select id=(key) name=(key) aria-describedby=(note) aria-invalid=(is_invalid) autocomplete="off" {
                        option value="" { (blank) }
                        @for choice in self.choices { option selected[*choice == typed] { (choice) } }
                        @if !typed.is_empty() && !self.choices.contains(&typed) { option selected { (typed) } }
                    }
                }
                @if let Some(was) = was { input type="hidden" name={ "was." (key) } value=(was); }
                small id=(note) data-review class=[remark.map(|(tone, _)| tone.class())] {
                    @match (remark, was) {
                        (Some((_, words)), _) => (prose(words)),
                        (None, None) => "It is a variable there, or has a fault, so it is not shown.",
                        (None, Some(_)) => (self.help),
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_form_has_every_key_that_can_be_edited() {
        for target in [Target::Pool("a".into()), Target::Web] {
            let keys = groups(&target).iter().flat_map(|(_, fields)| *fields).map(|field| &field.key);
            assert_eq!(BTreeSet::from_iter(keys), BTreeSet::from_iter(target.keys()));
        }
    }
}
