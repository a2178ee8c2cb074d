//! Glac's HTTP API.
