//! Starts, saves and restores microVMs.
