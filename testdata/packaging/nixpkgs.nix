# A nixpkgs whose builders return their arguments, so that our flake can be evaluated whole.
lib:
let
  program = name: {
    type = "derivation";
    outPath = "/tools/${name}";
    meta.mainProgram = name;
  };
  pkgs = lib.genAttrs [ "deadnix" "go" "go-tools" "makeBinaryWrapper" "nixfmt" "nodejs" "nvd" "shellcheck" "statix" ] program // {
    inherit lib;
    stdenv.hostPlatform.isLinux = true;
    callPackage = lib.callPackageWith pkgs;
    buildGoModule = arguments: arguments // { type = "derivation"; outPath = "/package"; };
    mkShell = arguments: arguments;
    runCommand = _: _: script: script;
  };
in
{
  inherit lib;
  legacyPackages = lib.genAttrs lib.systems.flakeExposed (_: pkgs);
}
