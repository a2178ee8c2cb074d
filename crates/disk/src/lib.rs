//! Copy-on-write disks on a content-addressed chunk store.
