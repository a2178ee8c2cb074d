//! These tests run as root. They need e2fsprogs, docker-registry, skopeo, umoci, htpasswd, openssl
//! and a static busybox.

#![cfg(test)]

mod child;
mod ext4;
mod import;
mod pull;
mod real_tools;
mod support;
mod unpack;
