import pytest
from support import eventually, unique

from glac import NotFoundError

SIZE = 16 << 20


def test_a_drive_and_a_volume_outlive_their_sandbox_and_the_drive_is_forked_and_grown(glac):
    name = unique()
    drive = glac.drives.create(name=name, size_bytes=SIZE)
    result = glac.run(
        "mountpoint -q /drive && mountpoint -q /volume && echo kept | tee /drive/a /volume/a",
        drives=[{"name": name, "path": "/drive"}],
        volumes=[{"name": name, "path": "/volume", "size_bytes": SIZE}],
    )
    assert result.stdout == "kept\n"
    eventually(lambda: not (glac.drives.get(name).sandbox or glac.volumes.get(name).sandbox))

    fork = glac.drives.fork(name, durability="sync")
    assert (fork.forked_from, fork.durability) == (drive.id, "sync")
    assert glac.drives.update(fork.id, size_bytes=2 * SIZE).size_bytes == 2 * SIZE
    sizes = {each.id: each.size_bytes for each in glac.drives.list()}
    assert (sizes[drive.id], sizes[fork.id]) == (SIZE, 2 * SIZE)
    assert name in [each.name for each in glac.volumes.list()]

    for kind, each in (glac.drives, fork.id), (glac.drives, name), (glac.volumes, name):
        kind.delete(each)
        with pytest.raises(NotFoundError):
            kind.get(each)
