//! An instance's leave to run: a place in its sponsor's count, and room on its host.

use glac_types::Error;

use super::jobs::Jobs;
use crate::room::Need;
use crate::stored;

impl Jobs {
    /// If it has leave already, this only asks whether its sponsor still stands by that.
    pub async fn admit(&self) -> Result<(), Error> {
        self.sponsor.admit().await?;
        let mut booking = self.booking.lock();
        if booking.is_none() {
            let need = if self.gauge.memory_bytes().is_some() { Need::Thaw } else { Need::Vm };
            let booked = self.host.room.book(self.memory_bytes(), need);
            *booking = Some(booked.inspect_err(|_| self.sponsor.vacate())?);
        }
        Ok(())
    }

    /// Counts it as running, with or without leave.
    pub fn occupy(&self) {
        self.sponsor.occupy();
        self.booking.lock().get_or_insert_with(|| self.host.room.overbook(self.memory_bytes()));
    }

    pub fn vacate(&self) {
        self.sponsor.vacate();
        *self.booking.lock() = None;
    }

    /// Notes whether its present or coming sleep is forced on it, which spares it from deletion.
    pub fn set_forced(&self, is: bool) {
        if !self.status.send_if_modified(|now| std::mem::replace(&mut now.is_forced, is) != is) {
            return;
        }
        let mark = self.dir.forced();
        if let Err(error) = if is { fs_err::write(mark, "") } else { stored::remove_file(&mark) } {
            tracing::warn!(sandbox = %self.id, "noting why it sleeps: {error}");
        }
    }

    fn memory_bytes(&self) -> u64 {
        self.spec.lock().limits.memory_bytes
    }
}
