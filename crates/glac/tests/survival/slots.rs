//! The spare places for disks that every guest has.

use glac_testkit::eventually;
use glac_testkit::leaks::host_path;
use glac_vmm::Vm;

use crate::support::*;

#[test]
fn a_running_guest_takes_a_disk_into_a_spare_slot() {
    let server = server();
    let (sandbox, donor) = (small(&server), small(&server));
    mark(&donor);
    donor.vmm().kill();
    eventually("its disk is free", || donor.get()["status"] == "sleeping");
    assert_eq!(sandbox.sh("cat /sys/block/vd[c-z]/size"), ["0"; 8].join("\n"));

    crash(&server);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let run = host_path(&server, &format!("instances/{}/run/vm", sandbox.id));
        let vm = Vm::adopt(&run).await.unwrap().unwrap();
        vm.insert_disk(9, &host_path(&server, "disks/mnt").join(&donor.id)).await.unwrap();
    });
    serve(&server);

    sandbox.until("test $(cat /sys/block/vdj/size) = 16777216");
    let visit = "mkdir /m; mount /dev/vdj /m; cat /m/mark; echo visited > /m/note; umount /m";
    assert_eq!(sandbox.sh(visit), donor.id);
    assert_eq!(donor.sh("cat /note"), "visited");
}
