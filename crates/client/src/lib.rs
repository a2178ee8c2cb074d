//! A client for Glac's HTTP API.
