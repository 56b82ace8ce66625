# All that the rig library may use of nixpkgs. As in stdenv, scripts run in bash with -e and nullglob.
{ lib, system }:
rec {
  inherit lib;
  runtimeShell = "/bin/sh";
  runCommand =
    name: attrs: script:
    derivation (
      attrs
      // {
        inherit name system script;
        builder = "/bin/sh";
        args = [ "-c" "exec bash -eu -o pipefail -O nullglob $scriptPath" ];
        passAsFile = [ "script" ] ++ attrs.passAsFile or [ ];
        PATH = "/usr/bin:/bin:/run/current-system/sw/bin";
        preferLocalBuild = true;
      }
    );
  writeText = name: text: runCommand name { inherit text; passAsFile = [ "text" ]; } "cp $textPath $out";
  writeShellScriptBin = name: text: runCommand name { } "install -D ${writeText "script" "#!${runtimeShell}\n${text}"} $out/bin/${name}";
}
