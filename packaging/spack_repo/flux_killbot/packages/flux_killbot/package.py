# SPDX-License-Identifier: LGPL-3.0-only
# The recipe for Spack 1.0 and later. Spack wants its names imported with a star.
# ruff: noqa: F403, F405, I001

import os

from spack_repo.builtin.build_systems.meson import MesonPackage

from spack.package import *


class FluxKillbot(MesonPackage):
    """Job preemption for the Flux resource manager: a jobtap plugin, and flux killbot."""

    # The release archive, which has its crates, is taken from the current directory or a mirror.
    url = f"file://{os.getcwd()}/flux-killbot-0.1.0.tar.gz"
    manual_download = True

    license("LGPL-3.0-only")

    version("0.1.0")

    variant("strip", default=True, description="Strip the binaries")

    depends_on("c", type="build")
    depends_on("rust@1.88:", type="build")
    depends_on("meson@0.58:", type="build")
    depends_on("flux-core@0.86:", type=("build", "link", "run"))

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_HOME", join_path(self.stage.path, "cargo-home"))
        env.set("CARGO_NET_OFFLINE", "true")

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        for variable, directory in [
            ("FLUX_EXEC_PATH_PREPEND", "libexec/flux/cmd"),
            ("FLUX_CLI_PLUGINPATH", "etc/flux/cli/plugins"),
            ("FLUX_MODPROBE_PATH_APPEND", "libexec/flux/modprobe"),
            ("PYTHONPATH", "lib/flux/python"),
        ]:
            env.prepend_path(variable, join_path(self.prefix, directory))
        env.set("FLUX_CMDHELP_PATTERN", join_path(self.prefix, "share/flux/help.d/*.json"))
