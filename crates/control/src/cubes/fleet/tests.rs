use glac_types::{AppDrive, AppSettings, TemplateId, Timestamp};
use proptest::prelude::*;

use super::*;

/// A fleet with a keeper, deploys and clients around it.
#[derive(Default)]
struct World {
    fleet: Fleet,
    led: Option<Forward>,
    versions: u32,
    addresses: u32,
    waiting: Vec<oneshot::Receiver<Result<Grant, Error>>>,
    held: Vec<SandboxId>,
    passed: Duration,
    regions: Vec<Region>,
}

impl World {
    fn happen(&mut self, event: u8, which: usize, has_drive: bool) {
        let at = which.checked_rem(self.fleet.members.len());
        let member = at.map(|at| &mut self.fleet.members[at]);
        match (event, member) {
            (0, _) => {
                let (waiter, answer) = oneshot::channel();
                self.fleet.queue.push_back((Region::ALL[which % 3], waiter));
                self.waiting.push(answer);
            }
            (1, _) => self.held.pop().iter().for_each(|id| self.fleet.release(id, false)),
            (2 | 3, Some(it)) if it.load.phase == Phase::Starting => it.load.phase = Phase::Awake,
            (4, Some(it)) if it.is_leaving => _ = at.map(|at| self.fleet.members.remove(at)),
            (5, Some(it)) if !it.is_leaving => {
                it.is_leaving = true;
                let (id, now) = (it.id.clone(), Instant::now() + self.passed);
                self.fleet.fail(&id, Failure::to_start(""), now);
            }
            (6, _) if self.fleet.staged.is_none() => self.deploy(has_drive, which % 2),
            (7, _) => self.conclude(),
            _ => {}
        }
        self.passed += Duration::from_secs(100);
        self.fleet.dispatch(None);
        self.keep();
        for mut answer in std::mem::take(&mut self.waiting) {
            match answer.try_recv() {
                Ok(Ok(Grant::Member { id, version, .. })) => {
                    let front = self.fleet.front().unwrap();
                    assert_eq!(version, front.version.number);
                    assert!(
                        has_drive || self.fleet.serving.as_ref().unwrap().version.number == version
                    );
                    self.held.push(id);
                }
                Err(oneshot::error::TryRecvError::Empty) => self.waiting.push(answer),
                other => panic!("{other:?}"),
            }
        }
    }

    fn deploy(&mut self, has_drive: bool, min: usize) {
        let mut settings =
            AppSettings { drive: has_drive.then(AppDrive::default), ..Default::default() };
        (settings.scale.min, settings.scale.max, settings.scale.concurrency) =
            (min as u32, Some(2), 1);
        settings.regions.clone_from(&self.regions);
        self.versions += 1;
        let version = Version {
            number: self.versions,
            created_at: Timestamp::UNIX_EPOCH,
            settings,
            template: TemplateId::random(),
            image_digest: None,
            outcome: None,
        };
        self.fleet.stage(version.into(), has_drive);
    }

    fn conclude(&mut self) {
        let version = match &self.fleet.staged {
            Some(Staged { lane, outcome: Some(Ok(())), .. }) => Some(lane),
            Some(Staged { outcome: Some(Err(_)), .. }) => self.fleet.serving.as_ref(),
            _ => return,
        };
        self.fleet.settle_on(version.map(|lane| lane.version.clone()));
    }

    fn keep(&mut self) {
        for _ in 0..20 {
            match self.fleet.next(Instant::now() + self.passed, self.led.as_ref(), false) {
                Step::Start(version, role, area) => {
                    self.addresses += 1;
                    let (address, has_drive) =
                        (self.addresses.into(), version.settings.drive.is_some());
                    let id = SandboxId::random();
                    let is_pinned = role == Role::Pinned;
                    let member =
                        Member::starting(id, version.number, address, is_pinned, has_drive);
                    self.fleet.members.push(Member { area, ..member });
                }
                Step::Lead(forward) => self.led = Some(forward),
                Step::Dismiss(id) => {
                    let Some(Forward::To(led)) = &self.led else { panic!("it is not led") };
                    assert!(!led.contains(&self.fleet.member(&id).unwrap().address));
                }
                Step::Wait(_) => return,
            }
        }
        panic!("the keeper never rests");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn through_any_deploys_and_crashes_a_drive_has_one_instance_and_every_request_is_served(
        has_drive: bool,
        regions in 0..3usize,
        events in prop::collection::vec((0..8u8, 0..6usize), 0..100),
    ) {
        let mut world = World { regions: Region::ALL[..regions].into(), ..World::default() };
        for (event, which) in events {
            world.happen(event, which, has_drive);
            prop_assert!(!has_drive || world.fleet.members.len() <= 1);
        }
        for round in 0..150 {
            let may_deploy = world.fleet.serving.is_none();
            for event in [1, 2, 4, 7].into_iter().chain(may_deploy.then_some(6)) {
                world.happen(event, round, has_drive);
            }
        }
        let serving = world.fleet.serving.as_ref().unwrap().version.number;
        prop_assert!(world.waiting.is_empty() && world.fleet.staged.is_none());
        prop_assert!(world.fleet.members.iter().all(|it| it.version == serving && it.load.requests == 0));
    }
}

#[test]
fn instances_that_are_lost_together_are_replaced_at_once() {
    let mut world = World::default();
    world.deploy(false, 2);
    for event in [0, 2, 7] {
        (0..2).for_each(|which| world.happen(event, which, false));
    }
    let now = Instant::now() + world.passed;
    for at in 0..2 {
        world.fleet.members[at].is_leaving = true;
        world.fleet.fail(&world.fleet.members[at].id.clone(), Failure::to_start(""), now);
    }
    assert!(matches!(world.fleet.next(now, None, false), Step::Start(..)));
}

#[test]
fn with_no_room_for_two_a_deploy_goes_on_and_requests_wait_for_the_old_instance_to_go() {
    let (mut world, error) = (World::default(), Error::not_found(""));
    world.deploy(false, 1);
    [1, 2, 7].into_iter().for_each(|event| world.happen(event, 0, false));
    world.deploy(false, 0);
    let now = Instant::now() + world.passed;
    assert!(!world.fleet.refuse(2, None, &error, now));
    world.keep();
    world.conclude();
    assert!(!world.fleet.refuse(2, None, &error, now) && world.fleet.members[0].is_in_the_way);
    world.fleet.members.clear();
    assert!(world.fleet.refuse(2, None, &error, now));
}

#[test]
fn a_request_is_answered_in_its_region_and_in_another_while_that_has_no_room() {
    let mut world = World { regions: vec![Region::Eu, Region::Ap], ..World::default() };
    world.deploy(false, 1);
    [(1, 0), (2, 0), (2, 1), (7, 0)]
        .into_iter()
        .for_each(|(event, at)| world.happen(event, at, false));
    let answered_in = |fleet: &mut Fleet, region| {
        let Grant::Member { id, .. } = fleet.grant(region)? else { panic!() };
        fleet.release(&id, false);
        fleet.member(&id)?.area
    };
    let areas = Region::ALL.map(|region| answered_in(&mut world.fleet, region).unwrap());
    assert_eq!(areas, [Region::Eu, Region::Eu, Region::Ap]);

    world.fleet.members.retain(|member| member.area != Some(Region::Ap));
    assert_eq!(answered_in(&mut world.fleet, Region::Ap), None);
    let (now, full) =
        (Instant::now() + world.passed, Error::new(glac_types::ErrorCode::NoCapacity, ""));
    assert!(!world.fleet.refuse(1, Some(Region::Ap), &full, now));
    assert_eq!(answered_in(&mut world.fleet, Region::Ap), Some(Region::Eu));
    assert!(matches!(
        world.fleet.next(now + SHUN_FOR, None, false),
        Step::Start(_, _, Some(Region::Ap))
    ));
}
