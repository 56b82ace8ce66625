# Rigs: agent skills, with their tools and settings, declared in Nix. This file
# finds riglets and rigs; riglet.nix checks them, and build.nix builds them.
let
  inherit (builtins)
    attrNames
    concatMap
    concatStringsSep
    elem
    mapAttrs
    pathExists
    ;

  pick =
    what: name: set:
    set.${name}
      or (throw "There is no ${what} \"${name}\". There are: ${concatStringsSep ", " (attrNames set)}.");

  # The key makes a module that arrives twice count once.
  keyed = key: module: {
    inherit key;
    _file = key;
    imports = [ module ];
  };
in
rec {
  # A folder with a SKILL.md, as a riglet.
  skill = folder: keyed (toString folder) (import ./skill.nix folder);

  # The riglets under src/riglets, for a flake to export as `riglets`.
  riglets =
    { self, src }:
    let
      dir = src + "/riglets";
      load = file: keyed (toString file) (import file self);
      named =
        entry:
        let
          path = dir + "/${entry}";
          file = builtins.match "(.+)[.]nix" entry;
        in
        if file != null then
          [
            {
              name = builtins.head file;
              value = load path;
            }
          ]
        else if pathExists (path + "/default.nix") then
          [
            {
              name = entry;
              value = load (path + "/default.nix");
            }
          ]
        else if pathExists (path + "/SKILL.md") then
          [
            {
              name = entry;
              value = skill path;
            }
          ]
        else
          [ ];
      entries = if pathExists dir then builtins.readDir dir else { };
    in
    builtins.listToAttrs (
      concatMap (
        entry:
        if entries.${entry} == "regular" && builtins.match ".+[.]nix" entry == null then
          [ ]
        else
          named entry
      ) (attrNames entries)
    );

  # One rig, from riglets and other modules. Another rig's `modules` extends it.
  rig =
    {
      pkgs,
      name ? "default",
      modules,
    }:
    import ./build.nix {
      inherit pkgs name modules;
      inherit
        (pkgs.lib.evalModules {
          modules = [ ./riglet.nix ] ++ modules;
          specialArgs = {
            inherit pkgs;
            inherit (pkgs.writeText "system" "") system;
            riglib = throw "This riglet needs Rigup's riglib, so its rig has to be built by Rigup.";
          };
        })
        config
        ;
    };

  # The rigs of src/rigup.toml, for a flake to export as `rigs.<system>`.
  rigs =
    {
      inputs,
      pkgs,
      src,
    }:
    let
      inherit (pkgs) lib;
      inherit (pkgs.writeText "system" "") system;
      file = src + "/rigup.toml";
      declared = (builtins.fromTOML (builtins.readFile file)).rigs or { };

      own = riglets {
        inherit src;
        self = inputs.self or { } // {
          inherit inputs;
        };
      };
      input = name: pick "input" name inputs;
      rigletsOf =
        from:
        if from == "self" then
          own
        else
          (input from).riglets or (riglets {
            self = input from;
            src = "${input from}";
          });
      eachListed =
        table: visit:
        lib.concatLists (lib.mapAttrsToList (from: names: concatMap (visit from) (lib.toList names)) table);

      modulesOf =
        trail: name:
        let
          settings = pick "rig" name declared;
          unknown = attrNames (
            removeAttrs settings [
              "config"
              "extends"
              "riglets"
            ]
          );
          parent =
            from: other:
            if from == "self" then
              modulesOf (trail ++ [ name ]) other
            else
              (pick "rig in ${from}" other (input from).rigs.${system} or { }).modules;
        in
        if elem name trail then
          throw "Rigs extend each other in a cycle: ${concatStringsSep " -> " (trail ++ [ name ])}."
        else if unknown != [ ] then
          throw "[rigs.${name}] in ${toString file} takes riglets, extends and config, but has ${concatStringsSep ", " unknown}."
        else
          eachListed settings.extends or { } parent
          ++ eachListed settings.riglets or { } (
            from: riglet: [ (pick "riglet in ${from}" riglet (rigletsOf from)) ]
          )
          ++ [ (keyed "${toString file}#rigs.${name}.config" { config = settings.config or { }; }) ];
    in
    mapAttrs (
      name: _:
      rig {
        inherit pkgs name;
        modules = modulesOf [ ] name;
      }
    ) declared;
}
