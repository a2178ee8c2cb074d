//! Reading what an instance takes of its host: for its sponsor's meter, and as samples for its user.
//!
//! It asks nothing of the guest, so it neither wakes one nor keeps one awake.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use glac_disk::Disks;
use glac_types::{Sample, SandboxId, Timestamp};
use glac_vmm::{Capture, Probe};
use parking_lot::Mutex;

use crate::guest::Guest;
use crate::layout::InstanceDir;
use crate::replica::Replica;
use crate::sponsor::{Holding, News, Reading, Sponsor};

const SAMPLE_EVERY: Duration = Duration::from_secs(5);
const MOST_SAMPLES: usize = 120;

#[derive(Debug)]
pub struct Gauge {
    id: SandboxId,
    disks: Disks,
    sponsor: Arc<dyn Sponsor>,
    replica: Arc<Replica>,
    /// Held while a reading is passed on, which keeps them in order.
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    vm: Option<Vm>,
    samples: VecDeque<Sample>,
    sampled_at: Instant,
    /// Since then.
    cpu: Duration,
}

#[derive(Debug)]
struct Vm {
    probe: Probe,
    spare_cpu: Duration,
    is_paused: bool,
    /// At the last reading.
    cpu: Duration,
}

impl Gauge {
    pub fn new(
        id: SandboxId,
        disks: Disks,
        sponsor: Arc<dyn Sponsor>,
        replica: Arc<Replica>,
    ) -> Self {
        let (samples, cpu) = Default::default();
        let state = State { vm: None, samples, sampled_at: Instant::now(), cpu };
        Self { id, disks, sponsor, replica, state: state.into() }
    }

    /// Follows this guest's VM, which may be the one that it follows already.
    pub fn attach(&self, guest: &Guest) {
        let (probe, spare_cpu) = (guest.vm.probe(), guest.spare_cpu);
        let mut state = self.state.lock();
        state.vm.take_if(|vm| vm.probe.started_at != probe.started_at);
        state.vm.get_or_insert_with(|| Vm {
            cpu: probe.cpu_time().unwrap_or_default(),
            probe,
            spare_cpu,
            is_paused: false,
        });
        self.read_vm(&mut state);
        state.vm.iter_mut().for_each(|vm| vm.is_paused = guest.agent().is_asleep());
    }

    /// Takes the last reading of a VM that is about to be ended.
    pub fn detach(&self) {
        let mut state = self.state.lock();
        self.read_vm(&mut state);
        state.vm = None;
    }

    /// Reads what is kept of an instance that has no VM.
    pub fn weigh(&self, dir: &InstanceDir) {
        self.detach();
        let memory = Capture::open(&dir.saved()).map_or(0, |capture| capture.own_bytes());
        self.pass_on(Holding::Bytes(memory + self.disks.own_bytes(self.id.as_str())));
    }

    /// Reads its VM, if it has one.
    pub fn read(&self) {
        let mut state = self.state.lock();
        self.read_vm(&mut state);
        if state.sampled_at.elapsed() >= SAMPLE_EVERY {
            let sample = self.sample(&state);
            if state.samples.len() == MOST_SAMPLES {
                state.samples.pop_front();
            }
            state.samples.push_back(sample);
            (state.sampled_at, state.cpu) = (Instant::now(), Duration::ZERO);
        }
    }

    /// Those that are kept, and one of now.
    pub fn samples(&self) -> Vec<Sample> {
        let mut state = self.state.lock();
        self.read_vm(&mut state);
        state.samples.iter().copied().chain([self.sample(&state)]).collect()
    }

    /// `None` if it has no VM.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.state.lock().memory_bytes()
    }

    fn read_vm(&self, state: &mut State) {
        let Some(vm) = &mut state.vm else { return };
        let cpu = vm.probe.cpu_time().unwrap_or(vm.cpu);
        state.cpu += cpu.saturating_sub(std::mem::replace(&mut vm.cpu, cpu));
        let is_metered = !vm.is_paused && self.replica.every().is_some();
        let stored = self.replica.report().stored.filter(|_| is_metered);
        let (started_at, checkpoint_bytes) =
            (vm.probe.started_at, stored.map_or(0, |it| it.own_bytes));
        self.pass_on(Holding::Vm { started_at, cpu, spare_cpu: vm.spare_cpu, checkpoint_bytes });
    }

    fn pass_on(&self, holding: Holding) {
        self.sponsor.hear(News::Reading(Reading { at: SystemTime::now(), holding }));
    }

    fn sample(&self, state: &State) -> Sample {
        // The kernel counts in ticks, which over a shorter time would be all noise.
        let elapsed = state.sampled_at.elapsed().max(Duration::from_millis(100));
        Sample {
            at: Timestamp::now(),
            cpu_percent: (state.cpu.div_duration_f64(elapsed) * 1000.0).round() / 10.0,
            memory_bytes: state.memory_bytes().unwrap_or_default(),
            disk_bytes: self.disks.own_bytes(self.id.as_str()),
        }
    }
}

impl State {
    fn memory_bytes(&self) -> Option<u64> {
        Some(self.vm.as_ref()?.probe.private_bytes().unwrap_or_default())
    }
}
