//! Pools and transactions that a statement runs on alike, whichever database is behind them.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use sqlx::any::{AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyPool, Either, Execute, Executor, Result, SqlStr};

use super::postgres::{self, Loan, Request, Step};

#[derive(Debug, Clone)]
pub enum Pool {
    Sqlite(AnyPool),
    Postgres(Arc<postgres::Pool>),
}

/// It is rolled back unless it is committed.
pub type Transaction = Box<Open>;

#[derive(Debug)]
pub enum Open {
    Sqlite(sqlx::Transaction<'static, Any>),
    Postgres(Loan),
}

impl Pool {
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Box::new(match self {
            Self::Sqlite(pool) => Open::Sqlite(pool.begin().await?),
            Self::Postgres(pool) => Open::Postgres(pool.begin().await?),
        }))
    }
}

impl Open {
    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.commit().await,
            Self::Postgres(loan) => loan.commit().await,
        }
    }
}

/// `$sqlite` is sqlx's own executor, and `$postgres` has a method that runs a [`Request`].
macro_rules! executor {
    ($type:ty, $name:ident, $inner:ident => $sqlite:expr, $postgres:expr) => {
        impl<'c> Executor<'c> for $type {
            type Database = Any;

            fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Step>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                match self {
                    $name::Sqlite($inner) => $sqlite.fetch_many(query),
                    $name::Postgres($inner) => {
                        one_by_one(async move { $postgres.run(Request::of(query)?).await })
                    }
                }
            }

            fn fetch_optional<'e, 'q: 'e, E>(
                self,
                query: E,
            ) -> BoxFuture<'e, Result<Option<AnyRow>>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                match self {
                    $name::Sqlite($inner) => $sqlite.fetch_optional(query),
                    $name::Postgres($inner) => Box::pin(async move {
                        let steps = $postgres.run(Request::of(query)?).await?;
                        Ok(steps.into_iter().find_map(Either::right))
                    }),
                }
            }

            fn prepare_with<'e>(
                self,
                sql: SqlStr,
                types: &'e [AnyTypeInfo],
            ) -> BoxFuture<'e, Result<AnyStatement>>
            where
                'c: 'e,
            {
                match self {
                    $name::Sqlite($inner) => $sqlite.prepare_with(sql, types),
                    $name::Postgres($inner) => $postgres.prepare(sql).boxed(),
                }
            }
        }
    };
}

executor!(&'c Pool, Pool, pool => pool, pool);
executor!(&'c mut Open, Open, open => (&mut **open), open.session());

fn one_by_one<'e>(
    steps: impl Future<Output = Result<Vec<Step>>> + Send + 'e,
) -> BoxStream<'e, Result<Step>> {
    steps.map_ok(|steps| stream::iter(steps).map(Ok)).try_flatten_stream().boxed()
}
