//! Glac's control plane: projects, secrets, images and sandboxes.
