# Cargo does the building. This file finds Flux's directories, and installs into them.

project(
  'flux-killbot',
  version: run_command(
    'sed', '-n', 's/^version = "\\(.*\\)"/\\1/p', 'Cargo.toml',
    check: true,
  ).stdout().strip(),
  license: 'LGPL-3.0-only',
  # As in RHEL 8.
  meson_version: '>= 0.58',
  # Meson cannot tell its own default prefix from the same one given by hand.
  default_options: ['prefix=/where-flux-is', 'strip=true'],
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
links = {}
flux_command = find_program('flux', required: false)
if beside_flux and flux_command.found()
  # Beside Flux's own module, which its directory may only link to.
  python_dir = run_command(
    flux_command, 'python', '-c',
    'import flux, pathlib; print(pathlib.Path(flux.__file__).resolve().parents[1])',
    check: true,
  ).stdout().strip()
  # Flux's commands search this directory, and may not search that one.
  flux_python_dir = run_command(flux_command, 'config', 'builtin', 'python_path', check: true).stdout().strip()
  if flux_python_dir != python_dir
    links += {flux_python_dir / 'flux_killbot': python_dir / 'flux_killbot'}
  endif
endif
doc_dir = dirs['datarootdir'] / 'doc/flux-killbot'
relay_dir = dirs['fluxlibexecdir'] / 'modprobe'
completion_dir = fs.parent(dirs['fluxconfdir']) / 'bash_completion.d'

# With the list of sources, `sudo meson install` has no cause to run cargo as root.
built = custom_target(
  'killbot',
  output: ['killbot.so', 'flux-killbot', 'man1'],
  depfile: 'killbot.d',
  depend_files: ['Cargo.toml', 'Cargo.lock'],
  command: [cargo, 'build', meson.current_build_dir(), get_option('strip') ? '--strip' : []],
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
install_subdir('docs', install_dir: doc_dir, strip_directory: true, exclude_directories: ['man'])
install_data('CHANGELOG.md', install_dir: doc_dir)

if not beside_flux
  # For the simulator, which needs no Flux.
  links += {prefix / 'bin/flux-killbot': dirs['fluxcmddir'] / 'flux-killbot'}
endif
foreach link, target : links
  dir = fs.parent(link)
  relative = run_command('realpath', '-sm', '--relative-to', dir, target, check: true).stdout().strip()
  if meson.version().version_compare('>= 0.61')
    install_symlink(fs.name(link), pointing_to: relative, install_dir: dir)
  else
    meson.add_install_script('sh', '-c', 'mkdir -p "$DESTDIR$0" && ln -sf "$1" "$DESTDIR$0"', dir, relative)
  endif
endforeach

meson.add_dist_script('scripts/meson-dist', meson.project_version())

foreach suite : ['cargo', 'sharness']
  test(
    suite,
    cargo,
    args: ['test-' + suite, meson.current_build_dir()],
    depends: built,
    is_parallel: false,
    timeout: 0,
    kwargs: meson.version().version_compare('>= 0.62') ? {'verbose': true} : {},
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
    'manual': doc_dir,
    'man pages': dirs['mandir'],
    'bash completion': completion_dir,
  },
  section: 'Installs into',
)
