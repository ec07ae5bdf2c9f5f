# Build with `rpmbuild -tb flux-killbot-VERSION.tar.gz`. The archive has its crates, so no network is needed.

# meson.build strips the binaries.
%global debug_package %{nil}
# Flux loads the Python files outside site-packages by their paths.
%global _python_bytecompile_extra 0
# The plugin is no shared library: only Flux opens it.
%global __provides_exclude_from /job-manager/plugins/

Name:           flux-killbot
Version:        0.1.0
Release:        1%{?dist}
Summary:        Job preemption for the Flux resource manager
# The others are those of the crates within the binaries, which LICENSE.crates lists.
License:        LGPL-3.0-only AND MIT AND Apache-2.0 AND BSD-3-Clause AND ISC
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cargo >= 1.88
BuildRequires:  rust >= 1.88
BuildRequires:  gcc
BuildRequires:  meson >= 0.58
BuildRequires:  flux-core >= 0.86
BuildRequires:  pkgconfig(flux-core)
Requires:       flux-core >= 0.86

%description
What login and compute nodes need for job preemption in Flux: the
"flux killbot" command, the options --preemptible and --requeue, a Python
module, and the relay that passes a warning on within a batch job.

%package plugin
Summary:        The Flux plugin that preempts jobs, for the management node
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description plugin
A plugin for Flux's job manager that ends the cheapest set of preemptible jobs
that lets a waiting job start. Only the node that runs rank 0 needs it.
Installing this package neither loads the plugin nor restarts Flux.

%prep
%setup -q

%build
export CARGO_NET_OFFLINE=true
meson setup --prefix=%{_prefix} build
meson compile -C build

%install
DESTDIR=%{buildroot} meson install -C build --no-rebuild
sed -i '1s|/usr/bin/env python3|/usr/bin/python3|' %{buildroot}%{_datadir}/doc/%{name}/examples/*.py
# These directories depend on how Flux was built, and on its Python.
find %{buildroot} -name killbot.so -printf '/%%P\n' >plugin.files
find %{buildroot} -name flux_killbot -printf '/%%P\n' >python.files

%check
build/flux-killbot sim --generate=200

%files -f python.files
%license LICENSE LICENSE.crates
%{_datadir}/doc/%{name}/
%{_libexecdir}/flux/cmd/flux-killbot
%{_libexecdir}/flux/modprobe/killbot_relay/
%{_libexecdir}/flux/modprobe/rc1.d/start_killbot_relay.py
%{_datadir}/flux/help.d/killbot.json
%{_mandir}/man1/flux-killbot*.1*
%dir %{_sysconfdir}/flux/cli
%dir %{_sysconfdir}/flux/cli/plugins
# These two are code, which must be of the same release as the rest.
%config %{_sysconfdir}/flux/cli/plugins/killbot.py
%config %{_sysconfdir}/bash_completion.d/flux-killbot.bash

%files plugin -f plugin.files
%{_mandir}/man5/flux-config-killbot.5*

%changelog
* Fri Dec 25 2026 The flux-killbot contributors <flux-killbot@example.invalid> - 0.1.0-1
- First release. CHANGELOG.md has the changes and upgrade steps.
