//! Creates the tables, and finds which cluster a database belongs to.

use std::time::Duration;

use taproom_store::{Error, Result};
use tokio_postgres::error::SqlState;

use crate::log::PostgresLog;
use crate::postgres::{Connection, Database, DbError};

/// Raise it when an earlier release could no longer use the tables or what they hold.
pub(super) const FORMAT: i32 = 1;
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const CREATE_TRIES: usize = 5;

/// `IF NOT EXISTS` alone fails when two sessions race, so they take turns. The number is arbitrary.
const TAKE_TURN: &str = "SELECT pg_advisory_xact_lock(32758215551774573)";
/// `taproom_database` has one row. Only home uses its last three columns, and the other two tables.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS taproom_database (
        is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
        format integer NOT NULL,
        id text NOT NULL DEFAULT gen_random_uuid(),
        home text,
        created bigint NOT NULL DEFAULT extract(epoch FROM now()),
        secret bytea,
        revision bigint NOT NULL DEFAULT 0);
    CREATE TABLE IF NOT EXISTS taproom_catalog (
        name text PRIMARY KEY,
        rev bigint NOT NULL,
        body bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS taproom_nodes (
        id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
        lease_ms bigint NOT NULL,
        until timestamptz NOT NULL,
        seen bigint NOT NULL DEFAULT 0,
        report_number bigint NOT NULL DEFAULT 0,
        report bytea) WITH (fillfactor = 20)";
const READ_FORMAT: &str = "SELECT format FROM taproom_database";
/// It always writes, because only a successful write proves that what it reads is replicated.
const CLAIM: &str = "UPDATE taproom_database
    SET home = coalesce(home, $1, id), secret = coalesce(secret, $2)
    RETURNING id, home, created, secret";

/// What a database says of itself.
pub struct Identity {
    pub id: String,
    /// The id of its cluster's first database.
    pub home: String,
    /// In seconds since 1970.
    pub created: u64,
    /// What nodes prove to each other that they know.
    pub secret: Vec<u8>,
}

/// Creates the tables if need be. A new database keeps `secret`, and joins the cluster of `home`,
/// or without one, begins its own.
pub async fn claim(database: &Database, home: Option<&str>, secret: &[u8]) -> Result<Identity> {
    let connection = database.pooled().await?;
    check_format(format_of(&connection).await?)?;
    let rows = connection.query(CLAIM, &[&home, &secret], PATIENCE).await?;
    let row = rows.first().ok_or_else(|| unreadable("a row is missing"))?;
    let read = || {
        Ok::<_, tokio_postgres::Error>(Identity {
            id: row.try_get(0)?,
            home: row.try_get(1)?,
            created: row.try_get::<_, i64>(2)? as u64,
            secret: row.try_get(3)?,
        })
    };
    read().map_err(unreadable)
}

async fn format_of(connection: &Connection) -> Result<i32> {
    for _ in 0..CREATE_TRIES {
        match connection.query(READ_FORMAT, &[], PATIENCE).await {
            Ok(rows) => {
                let row = rows.first().ok_or_else(|| unreadable("a row is missing"))?;
                return row.try_get(0).map_err(unreadable);
            }
            Err(DbError::Refused { code, .. }) if code == SqlState::UNDEFINED_TABLE => {}
            Err(error) => return Err(error.into()),
        }
        let create = format!(
            "{TAKE_TURN}; {TABLES}; {};
            INSERT INTO taproom_database (format) VALUES ({FORMAT}) ON CONFLICT DO NOTHING",
            PostgresLog::TABLES
        );
        let races = [
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::T_R_DEADLOCK_DETECTED,
        ];
        match connection.batch(&create).await {
            Err(DbError::Refused { code, .. }) if races.contains(&code) => {}
            created => created?,
        }
    }
    let reason = "another node began to create the tables, and has not finished";
    Err(Error::Unavailable(reason.to_owned()))
}

pub(super) fn check_format(format: i32) -> Result<()> {
    if format == FORMAT {
        return Ok(());
    }
    Err(Error::Storage(format!(
        "the cluster's tables have format {format}, and this Taproom knows only format {FORMAT}; \
         upgrade Taproom"
    )))
}

pub(super) fn unreadable(reason: impl std::fmt::Display) -> Error {
    Error::Storage(format!("the cluster's tables cannot be read: {reason}"))
}
