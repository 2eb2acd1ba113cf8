//! The handlers. A full pool answers 503, a missed deadline 504 and a driver's error 500, all through `?`.

use std::time::{Duration, Instant};

use argon2::{Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier};
use axum::body::Body;
use axum::extract::{Form, Json, Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{Router, get, post};
use corepool::{Error, JobBuilder, Pool, Task, all_of, web::blocking};
use rusqlite::{OptionalExtension, Row, types::FromSql};
use serde::Deserialize;
use serde_json::json;

use super::{BoxError, Database};

const DEADLINE: Duration = Duration::from_secs(5);
const RANK_DEADLINE: Duration = Duration::from_millis(50);
const EXPORT_DEADLINE: Duration = Duration::from_secs(60);
/// What one password hash takes, in bytes.
const HASH_MEMORY: usize = Params::DEFAULT_M_COST as usize * 1024;

#[derive(Clone)]
struct Forum {
    database: Database,
    /// A pool of its own, so that a flood of logins leaves the pages their workers.
    passwords: Pool,
}

impl Forum {
    /// Guesses at one user's password wait behind each other, and the hashes that run fit the pool's memory budget.
    #[track_caller]
    fn hashing_for(&self, user: &str) -> JobBuilder<'_> {
        self.passwords.job().tenant(user).weight(HASH_MEMORY)
    }
}

#[derive(Deserialize)]
struct Login {
    name: String,
    password: String,
}

#[derive(Deserialize)]
struct Post {
    #[serde(flatten)]
    login: Login,
    text: String,
}

pub fn router(database: Database, passwords: Pool) -> Router {
    Router::new()
        .route("/users", post(register))
        .route("/users/{name}", get(profile))
        .route("/posts", post(publish).get(export))
        .route("/posts/{id}", get(blocking(database.pool(), read).timeout(DEADLINE)))
        .with_state(Forum { database, passwords })
}

async fn register(State(forum): State<Forum>, Form(login): Form<Login>) -> Result<StatusCode, Error> {
    let hash = forum
        .hashing_for(&login.name)
        .try_supply_async(move || Argon2::default().hash_password(login.password.as_bytes()));
    let user = (login.name, hash.or_timeout(DEADLINE).await?.to_string());
    // A write has no timeout, which would leave its client unsure whether it happened.
    let added =
        forum.database.query(|db| db.execute("INSERT OR IGNORE INTO users (name, password_hash) VALUES (?, ?)", user));
    Ok(if added.await? == 1 { StatusCode::CREATED } else { StatusCode::CONFLICT })
}

async fn publish(State(forum): State<Forum>, Form(Post { login, text }): Form<Post>) -> Result<Response, Error> {
    if !is_genuine(&forum, &login.name, login.password).await? {
        return Ok(StatusCode::FORBIDDEN.into_response());
    }
    let sql = "INSERT INTO posts (author, text) VALUES (?, ?) RETURNING id";
    let id: i64 = forum.database.query(|db| db.query_one(sql, (login.name, text), first)).await?;
    Ok((StatusCode::CREATED, Json(id)).into_response())
}

async fn is_genuine(forum: &Forum, name: &str, password: String) -> Result<bool, Error> {
    let sql = "SELECT password_hash FROM users WHERE name = ?";
    let Some(hash) = about::<String>(forum, name, sql).or_timeout(DEADLINE).await? else { return Ok(false) };
    let hash = PasswordHash::new(&hash).map_err(Error::failed)?;
    let check = move || Argon2::default().verify_password(password.as_bytes(), &hash).is_ok();
    forum.hashing_for(name).supply_async(check).or_timeout(DEADLINE).await
}

/// Three queries at once. The page can do without the rank, which reads every post.
async fn profile(State(forum): State<Forum>, Path(name): Path<String>) -> Result<Response, Error> {
    let joined = about::<String>(&forum, &name, "SELECT joined FROM users WHERE name = ?");
    let latest = about::<String>(&forum, &name, "SELECT text FROM posts WHERE author = ? ORDER BY id DESC LIMIT 1");
    let ranks =
        "SELECT rank FROM (SELECT author, rank() OVER (ORDER BY count(*) DESC) AS rank FROM posts GROUP BY author)
                 WHERE author = ?";
    let rank = about::<i64>(&forum, &name, ranks).complete_on_timeout(None, RANK_DEADLINE);

    Ok(match all_of((joined, latest, rank)).or_timeout(DEADLINE).await? {
        (None, ..) => StatusCode::NOT_FOUND.into_response(),
        (joined, latest, rank) => Json(json!({ "joined": joined, "latest": latest, "rank": rank })).into_response(),
    })
}

#[track_caller]
fn about<T: FromSql + Send + 'static>(forum: &Forum, name: &str, sql: &'static str) -> Task<Option<T>> {
    let parameters = [name.to_owned()];
    forum.database.query_for(name, move |db| db.query_one(sql, parameters, first).optional())
}

/// Every post, as lines of JSON. A slow client slows the query, and one that leaves or stalls frees the worker.
async fn export(State(forum): State<Forum>) -> Result<Body, Error> {
    let database = forum.database.clone();
    let job = forum.database.pool().job().deadline(Instant::now() + EXPORT_DEADLINE);
    let lines = job.supply_stream(64, move |lines| {
        Ok(database.query_here(|db| {
            let mut query = db.prepare("SELECT json_object('author', author, 'text', text) FROM posts ORDER BY id")?;
            for post in query.query_map([], first::<String>)? {
                lines.send_blocking(post? + "\n")?;
            }
            Ok::<_, BoxError>(())
        })?)
    });
    // A refusal must come before the status does.
    Ok(Body::from_stream(lines.started().await?))
}

/// A plain function, all of which runs on a worker.
fn read(State(forum): State<Forum>, Path(id): Path<i64>) -> Result<Response, Error> {
    let sql = "SELECT text FROM posts WHERE id = ?";
    let text = forum.database.query_here(|db| db.query_one(sql, [id], first::<String>).optional())?;
    Ok(text.ok_or(StatusCode::NOT_FOUND).into_response())
}

fn first<T: FromSql>(row: &Row<'_>) -> rusqlite::Result<T> {
    row.get(0)
}
