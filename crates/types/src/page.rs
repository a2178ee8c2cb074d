//! The queries that many routes share: which page, and whether to wait.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::check::within;
use crate::{Error, Query};

/// The most objects in one page of a list.
pub const MAX_PAGE: u32 = 1000;

const DEFAULT_PAGE: u32 = 100;

/// Which page of a list to answer with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// The most objects to answer with, from 1 to 1,000. Default: 100.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl PageQuery {
    /// The limit, or its default.
    pub fn size(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_PAGE) as usize
    }
}

impl Query for PageQuery {
    fn validate(&self) -> Result<(), Error> {
        within("limit", self.limit, 1..=MAX_PAGE.into())
    }
}

/// Whether to hold the answer back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Answer only once the sandbox has started, the build or deploy is over, or the command has ended.
    pub wait: bool,
}

impl Query for WaitQuery {}
