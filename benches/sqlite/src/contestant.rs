//! The ways to reach SQLite from async code, each used as its own manual shows.

use std::path::Path;
use std::sync::Arc;

use corepool::{Pool, Resource};
use deadpool_sqlite::{Config, PoolConfig, Runtime};
use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::Connection;

pub const NAMES: [&str; 5] = ["corepool", "corepool, adaptive", "deadpool-sqlite", "tokio-rusqlite", "r2d2"];

#[derive(Clone)]
pub enum Contestant {
    Corepool(Resource<Connection>),
    Deadpool(deadpool_sqlite::Pool),
    /// It has no pool, so the handlers are dealt out among its connections.
    TokioRusqlite(Arc<[tokio_rusqlite::Connection]>),
    R2d2(r2d2::Pool<SqliteConnectionManager>),
}

pub fn name_of(db: &Connection, id: i64) -> rusqlite::Result<String> {
    db.prepare_cached("SELECT name FROM users WHERE id = ?")?.query_one([id], |row| row.get(0))
}

impl Contestant {
    pub async fn new(name: &str, file: &Path, connections: usize) -> Self {
        let file = file.to_owned();
        match name {
            "corepool" | "corepool, adaptive" => {
                let builder = Pool::builder("sqlite").max(connections);
                let pool = if name == "corepool" { builder } else { builder.adaptive() }.build().unwrap();
                Self::Corepool(pool.resource(move || Connection::open(&file), |db| db.is_autocommit()).build().unwrap())
            }
            "deadpool-sqlite" => {
                let mut config = Config::new(file);
                config.pool = Some(PoolConfig::new(connections));
                Self::Deadpool(config.create_pool(Runtime::Tokio1).unwrap())
            }
            "tokio-rusqlite" => {
                let mut all = Vec::new();
                for _ in 0..connections {
                    all.push(tokio_rusqlite::Connection::open(&file).await.unwrap());
                }
                Self::TokioRusqlite(all.into())
            }
            "r2d2" => {
                // Ours has no check before use here, so neither has this.
                let builder = r2d2::Pool::builder().max_size(connections as u32).test_on_check_out(false);
                Self::R2d2(builder.build(SqliteConnectionManager::file(file)).unwrap())
            }
            other => unreachable!("{other} is not in `NAMES`"),
        }
    }

    pub async fn name_of(&self, handler: usize, id: i64) -> String {
        match self {
            Self::Corepool(database) => {
                let handle = database.clone();
                database.pool().try_supply_async(move || handle.with(|db| name_of(db, id))).await.unwrap()
            }
            Self::Deadpool(pool) => {
                pool.get().await.unwrap().interact(move |db| name_of(db, id)).await.unwrap().unwrap()
            }
            Self::TokioRusqlite(all) => all[handler % all.len()].call(move |db| name_of(db, id)).await.unwrap(),
            Self::R2d2(pool) => {
                let pool = pool.clone();
                tokio::task::spawn_blocking(move || name_of(&pool.get().unwrap(), id)).await.unwrap().unwrap()
            }
        }
    }
}
