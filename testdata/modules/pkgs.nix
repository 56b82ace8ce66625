# What the modules need of nixpkgs in order to evaluate.
lib:
let
  system = "x86_64-linux";
  package =
    pname: version: description:
    derivation {
      name = "${pname}-${version}";
      system = "small";
      builder = "/bin/sh";
      args = [ "-c" "echo >$out" ];
    }
    // {
      inherit pname version;
      meta = {
        inherit description;
        mainProgram = pname;
      };
    };
  atom = with lib.types; nullOr (oneOf [ bool int float str path ]);
  value = with lib.types; nullOr (oneOf [ bool int float str path (attrsOf value) (listOf value) ]) // { description = "JSON value"; };
  format = _: {
    type = value;
    lib.types = { inherit atom; };
    generate = name: _: package name "0" "A generated file";
  };
in
{
  inherit lib;
  path = ./nixpkgs;
  stdenv.hostPlatform = lib.systems.elaborate system;
  formats = lib.genAttrs [ "json" "yaml" "toml" "ini" "iniWithGlobalSection" "gitIni" "keyValue" "xml" "libconfig" "lua" "pythonVars" "javaProperties" "hocon" "plist" ] (_: format);
  bash = package "bash" "5.3" "GNU Bourne-Again Shell";
  git = package "git" "2.51.0" "Distributed version control system";
  glibcLocales = package "glibc-locales" "2.42" "Locale information for the GNU C Library";
  man = package "man-db" "2.13.1" "Implementation of the standard Unix documentation system";
  steam = lib.recursiveUpdate (package "steam" "1.0.0.85" "Digital distribution platform") {
    meta = {
      license = lib.licenses.unfreeRedistributable;
      homepage = "https://store.steampowered.com/";
      position = "${toString ./pkgs.nix}:6";
    };
  };
  pythonPackages = lib.recurseIntoAttrs {
    requests = package "requests" "2.32.5" "HTTP library for Python";
    aborted = abort "an error that tryEval lets through";
  };
  removed = throw "'removed' has been removed";
  hello = package "hello" "2.12.1" "Program that produces a familiar, friendly greeting";
  ripgrep = package "ripgrep" "14.1.1" "Fast line-oriented search tool, like grep";
  zsh = package "zsh" "5.9" "The Z shell";
}
