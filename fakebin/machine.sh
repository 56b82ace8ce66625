# shellcheck shell=sh
# Steps by which scenarios and scripted replies change the throwaway machine.

profile=$FAKE_ROOT/nix/var/nix/profiles/system

# Builds the flake's system, and prints its path.
build_system() {
  nix-store --realise "$(nix --extra-experimental-features 'nix-command flakes' eval --raw \
    "$HOME/nixos#nixosConfigurations.testhost.config.system.build.toplevel.drvPath")"
}

# The system that was built last: the one in no generation yet.
new_system() {
  for system in "$FAKE_ROOT"/nix/store/*-nixos-system-*; do
    [ -d "$system" ] || continue
    for link in "$profile"-*-link "$FAKE_ROOT"/nix/store/*-nixos-system-*/specialisation/*; do
      [ "$(readlink "$link")" != "$system" ] || continue 2
    done
    echo "$system"
  done
}

select_generation() { ln -sfn "system-$1-link" "$profile"; }
add_generation() { ln -s "${2:-$(new_system)}" "$profile-$1-link" && select_generation "$1"; }
run_profile() { ln -sfn "$(readlink -f "$profile")" "$FAKE_ROOT/run/current-system"; }

# Makes the flake as it is now a generation, and runs it. The first is the booted one.
generation() {
  add_generation "$1" "$(build_system)"
  run_profile
  [ "$1" != 1 ] || ln -s "$(readlink -f "$profile")" "$FAKE_ROOT/run/booted-system"
}
