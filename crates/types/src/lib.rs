//! The types of Glac's HTTP API.
