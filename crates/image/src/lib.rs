//! Turns OCI images into ext4 root disks.
