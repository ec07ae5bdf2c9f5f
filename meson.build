# Cargo does the building. This file finds Flux's directories, and installs into them.

project(
  'flux-killbot',
  version: run_command(
    'sed', '-n', 's/^version = "\\(.*\\)"/\\1/p', 'Cargo.toml',
    check: true,
  ).stdout().strip(),
  license: 'LGPL-3.0-only',
  meson_version: '>= 1.0',
  # Meson cannot tell its own default prefix from the same one given by hand.
  default_options: ['prefix=/where-flux-is'],
)

fs = import('fs')
find_program('cargo')
cargo = find_program('scripts/meson-cargo')
flux = dependency('flux-core', method: 'pkg-config', required: false)

prefix = get_option('prefix')
if prefix == '/where-flux-is'
  prefix = flux.found() ? flux.get_variable('prefix') : '/usr/local'
endif
beside_flux = flux.found() and prefix == flux.get_variable('prefix')

# Keyed by the variables of flux-core.pc.
dirs = {}
foreach name, under_prefix : {
  'fluxlibdir': 'lib/flux',
  'fluxlibexecdir': 'libexec/flux',
  'fluxcmddir': 'libexec/flux/cmd',
  'fluxcmdhelpdir': 'share/flux/help.d',
  'fluxconfdir': get_option('sysconfdir') / 'flux',
  'mandir': get_option('mandir'),
  'datarootdir': get_option('datadir'),
}
  dir = prefix / under_prefix
  dirs += {name: beside_flux ? flux.get_variable(name, default_value: dir) : dir}
endforeach
plugin_dir = dirs['fluxlibdir'] / 'job-manager/plugins'
cli_plugin_dir = dirs['fluxconfdir'] / 'cli/plugins'
python_dir = prefix / 'lib/flux/python'
flux_command = find_program('flux', required: false)
if beside_flux and flux_command.found()
  # Beside Flux's own module, which its directory may only link to.
  python_dir = run_command(
    flux_command, 'python', '-c',
    'import flux, pathlib; print(pathlib.Path(flux.__file__).resolve().parents[1])',
    check: true,
  ).stdout().strip()
endif
relay_dir = dirs['fluxlibexecdir'] / 'modprobe'
completion_dir = fs.parent(dirs['fluxconfdir']) / 'bash_completion.d'

# With the list of sources, `sudo meson install` has no cause to run cargo as root.
built = custom_target(
  'killbot',
  output: ['killbot.so', 'flux-killbot', 'man1'],
  depfile: 'killbot.d',
  depend_files: ['Cargo.toml', 'Cargo.lock'],
  command: [cargo, 'build', meson.current_build_dir()],
  console: true,
  install: true,
  install_dir: [plugin_dir, dirs['fluxcmddir'], dirs['mandir']],
)
install_data('docs/man/flux-config-killbot.5', install_dir: dirs['mandir'] / 'man5')
install_data('src/cli/share/killbot.json', install_dir: dirs['fluxcmdhelpdir'])
install_data('src/cli/share/killbot.py', install_dir: cli_plugin_dir)
install_subdir('src/cli/share/flux_killbot', install_dir: python_dir, exclude_directories: ['__pycache__'])
install_data('src/relay/rc1.d/start_killbot_relay.py', install_dir: relay_dir / 'rc1.d')
install_subdir('src/relay/killbot_relay', install_dir: relay_dir, exclude_directories: ['__pycache__'])
install_data('src/cli/share/flux-killbot.bash', install_dir: completion_dir)
install_subdir('docs/examples', install_dir: dirs['datarootdir'] / 'doc/flux-killbot')

if not beside_flux
  # For the simulator, which needs no Flux.
  install_symlink(
    'flux-killbot',
    pointing_to: '../libexec/flux/cmd/flux-killbot',
    install_dir: prefix / 'bin',
  )
endif

foreach suite : ['cargo', 'sharness']
  test(
    suite,
    cargo,
    args: ['test-' + suite, meson.current_build_dir()],
    depends: built,
    is_parallel: false,
    timeout: 0,
    verbose: true,
  )
endforeach

summary(
  {
    'plugin': plugin_dir,
    'command': dirs['fluxcmddir'],
    'help entry': dirs['fluxcmdhelpdir'],
    'CLI plugin': cli_plugin_dir,
    'Python module': python_dir,
    'relay': relay_dir,
    'man pages': dirs['mandir'],
    'bash completion': completion_dir,
  },
  section: 'Installs into',
)
