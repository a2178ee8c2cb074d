//! One lock for each name, for as long as someone holds or wants it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::RwLock;

#[derive(Debug, Default)]
pub struct Locks(Mutex<HashMap<String, Weak<RwLock<()>>>>);

impl Locks {
    pub fn get(&self, name: &str) -> Arc<RwLock<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(name).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(name.to_owned(), Arc::downgrade(&lock));
        lock
    }
}
