"""The loader's rate from a slow disk, from archives and from S3, beside its own and its peers'."""

import argparse

from benchmarks import output
from benchmarks.storage import bucket, disks, setting
from tests.servers.environment import confine_to_loopback

PARTS: dict[str, output.Benchmark] = {
    "slow": disks.slow,
    "slow-peers": disks.slow_peers,
    "listing": disks.listing,
    "archives": disks.archives,
    "s3": bucket.streaming,
    "second-job": bucket.second_job,
    "resume": bucket.resuming,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, default=24, help="of the 210 photos, in a pass")
    parser.add_argument("--files", type=int, default=100_000, help="for `listing`")
    parser.add_argument("--peers", nargs="+", choices=bucket.PEERS, default=list(bucket.PEERS))
    parser.add_argument("--workers", nargs="+", type=int, default=[2, 4, 8], help="for S3's peers")
    confine_to_loopback()
    with setting.UNTIL_EXIT:
        output.run("storage", PARTS, parser)
