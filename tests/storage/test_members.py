import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feedline.storage.members import ROOT, Members, pack_members

folders = st.lists(st.sampled_from(["a", "a b", "a.b", "é", "0"]), max_size=3)
paths = st.builds(lambda parts, name: "/".join([*parts, name]), folders, st.sampled_from("xyz"))


def files_under(members, row):
    for child in members.children(row):
        yield from files_under(members, child) if members.is_folder(child) else [child]


@given(st.lists(paths, max_size=20))
def test_every_file_is_found_by_its_path_and_by_walking(given_paths):
    index = pack_members([*given_paths, "empty/"], {}, sizes=np.arange(len(given_paths) + 1))
    members = pickle.loads(pickle.dumps(Members(index)))
    last = {path: number for number, path in enumerate(given_paths)}
    walked = {members.names[row]: index["sizes"][row] for row in files_under(members, ROOT)}
    assert walked == last == {path: index["sizes"][members.find(path)] for path in last}
    assert members.is_folder(members.find("empty"))
    assert members.find("absent") is None
