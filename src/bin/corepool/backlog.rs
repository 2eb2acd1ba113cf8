//! `corepool backlog`.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;

use corepool::backlog::{Status, Store};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

/// How many dead letters one call to the store handles.
const PAGE: usize = 100;
const WATCH_PERIOD: Duration = Duration::from_millis(200);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the depth, age, dead letters and committed offset
    Status {
        #[command(flatten)]
        place: Place,
        /// First follow the backlog until it is empty, with a progress bar
        #[arg(long)]
        watch: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the dead letters
    List {
        #[command(flatten)]
        place: Place,
        /// Print a line of JSON for each, with its payload
        #[arg(long)]
        json: bool,
    },
    /// Enqueue dead letters again, as new jobs
    Retry(Choice),
    /// Delete dead letters for good
    Purge(Choice),
}

#[derive(clap::Args)]
pub struct Place {
    /// A SQLite file, or a redis:// or rediss:// URL. The variable keeps a password out of `ps`
    #[arg(env = "COREPOOL_BACKLOG", hide_env_values = true, value_hint = clap::ValueHint::FilePath)]
    store: String,
    /// The backlog's name, on Redis
    #[arg(long)]
    name: Option<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("letters").required(true))]
pub struct Choice {
    #[command(flatten)]
    place: Place,
    /// These dead letters
    #[arg(long, value_delimiter = ',', value_name = "ID,...", group = "letters")]
    id: Vec<u64>,
    /// Every dead letter
    #[arg(long, group = "letters")]
    all: bool,
}

/// Prints as it goes, since there may be millions of dead letters. Returns whether all went well.
pub fn run(action: &Action) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Box::from).and_then(|runtime| runtime.block_on(act(action, &mut io::stdout()))) {
        Err(error) if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) => {
            eprintln!("error: {error}");
            false
        }
        _ => true,
    }
}

async fn act(action: &Action, out: &mut impl Write) -> Outcome {
    match action {
        Action::Status { place, watch, json } => {
            let store = place.open().await?;
            let status = if *watch { follow(&*store).await? } else { store.status().await? };
            Ok(writeln!(out, "{}", describe(status, *json))?)
        }
        Action::List { place, json } => list(&*place.open().await?, *json, out).await,
        Action::Retry(choice) => {
            choice.apply("retried", async |store, ids| Ok(store.retry_dead(ids).await?), out).await
        }
        Action::Purge(choice) => choice.apply("purged", async |store, ids| Ok(store.purge_dead(ids).await?), out).await,
    }
}

impl Place {
    /// Opens the store. No error quotes the argument, which may be a URL with a password.
    async fn open(&self) -> Outcome<Box<dyn Store>> {
        match (self.store.contains("://"), &self.name) {
            (true, None) => Err("a backlog on Redis needs --name".into()),
            // SQLite's error would repeat the path, which may be a mistyped URL.
            (false, None) if !std::path::Path::new(&self.store).is_file() => Err("there is no such file".into()),
            (false, Some(_)) => Err("--name goes with a redis:// URL: a SQLite file holds one backlog".into()),
            // This command adds no new jobs, so it leaves checking the server's durability to the application.
            #[cfg(feature = "redis")]
            (true, Some(name)) => {
                Ok(Box::new(corepool::backlog::RedisStore::builder(&self.store, name).allow_data_loss().open().await?))
            }
            #[cfg(feature = "sqlite")]
            (false, None) => Ok(Box::new(corepool::backlog::SqliteStore::open_existing(&self.store).await?)),
            #[cfg(not(all(feature = "redis", feature = "sqlite")))]
            _ => Err("this build lacks that store: install corepool with the feature `full`".into()),
        }
    }
}

impl Choice {
    async fn apply(
        &self,
        done: &str,
        change: impl AsyncFn(&dyn Store, Vec<u64>) -> Outcome<u64>,
        out: &mut impl Write,
    ) -> Outcome {
        let store = self.place.open().await?;
        let ids: std::collections::BTreeSet<u64> = self.id.iter().copied().collect();
        let mut count = 0;
        if self.all {
            // A retried job that dies again has a later id, and must not keep this going.
            let (mut after, end) = (0, store.status().await?.next_id);
            loop {
                let letters = store.dead_letters(after, PAGE).await?;
                let page: Vec<_> = letters.iter().map(|letter| letter.id).filter(|&id| id < end).collect();
                let Some(&last) = page.last() else { break };
                count += change(&*store, page).await?;
                after = last;
            }
        } else {
            count = change(&*store, ids.iter().copied().collect()).await?;
        }
        writeln!(out, "{count} {done}")?;
        match (ids.len() as u64).saturating_sub(count) {
            0 => Ok(()),
            missing => Err(format!("no dead letter has {missing} of the ids").into()),
        }
    }
}

/// Polls the status until the backlog is empty, and draws a progress bar if there is a terminal.
async fn follow(store: &dyn Store) -> Outcome<Status> {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {msg}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style);
    let mut status = store.status().await?;
    let finished = |status: Status| status.next_id.saturating_sub(status.depth);
    let before = finished(status);
    loop {
        let done = finished(status).saturating_sub(before);
        bar.set_length(done + status.depth);
        bar.set_position(done);
        bar.set_message(format!("{} dead", status.dead));
        if status.depth == 0 {
            bar.finish();
            return Ok(status);
        }
        tokio::time::sleep(WATCH_PERIOD).await;
        match store.status().await {
            Ok(latest) => status = latest,
            Err(error @ corepool::backlog::StoreError::Unavailable(_)) => bar.suspend(|| eprintln!("warning: {error}")),
            Err(error) => return Err(error.into()),
        }
    }
}

fn describe(Status { depth, claimed, dead, age, committed, next_id }: Status, as_json: bool) -> String {
    if as_json {
        let age = age.as_secs_f64();
        return json!({
            "depth": depth, "claimed": claimed, "age_seconds": age, "dead": dead, "committed": committed, "next_id": next_id,
        })
        .to_string();
    }
    let age = if depth == 0 {
        "-".into()
    } else {
        humantime::format_duration(Duration::from_secs(age.as_secs())).to_string()
    };
    let rows = [
        ("unfinished", depth.to_string()),
        ("claimed", claimed.to_string()),
        ("oldest", age),
        ("dead letters", dead.to_string()),
        ("committed offset", committed.to_string()),
        ("next id", next_id.to_string()),
    ];
    rows.map(|(name, value)| format!("{name:18}{value}")).join("\n")
}

async fn list(store: &dyn Store, as_json: bool, out: &mut impl Write) -> Outcome {
    if !as_json {
        writeln!(out, "{:12}{:10}ERROR", "ID", "ATTEMPTS")?;
    }
    let mut after = 0;
    loop {
        let letters = store.dead_letters(after, PAGE).await?;
        let Some(last) = letters.last() else { return Ok(()) };
        after = last.id;
        for letter in letters {
            if as_json {
                let payload = String::from_utf8_lossy(&letter.payload);
                let line =
                    json!({ "id": letter.id, "attempts": letter.attempts, "error": letter.error, "payload": payload });
                writeln!(out, "{line}")?;
            } else {
                // A job's error must neither forge a line nor steer the terminal.
                writeln!(
                    out,
                    "{:<11} {:<9} {}",
                    letter.id,
                    letter.attempts,
                    letter.error.replace(char::is_control, " ")
                )?;
            }
        }
    }
}
