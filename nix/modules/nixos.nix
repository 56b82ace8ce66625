{ config, lib, ... }:
let
  inherit (lib) mkOption types;
  cfg = config.programs.nix-agent;
  inherit (cfg.privilegedAutomation) hosts specialisations user;
  sudoers = import ./sudoers.nix { inherit lib cfg; };

  # The programs that this system installs, which need not be those of `pkgs`.
  rebuild = "${config.system.build.nixos-rebuild}/bin/nixos-rebuild";
  nixEnv = "${lib.getBin config.nix.package}/bin/nix-env";
  profile = "/nix/var/nix/profiles/system";

  verbs = [
    "switch"
    "boot"
    "dry-activate"
  ];
  keeping = map (name: [
    "--specialisation"
    name
  ]) specialisations;

  reactivating = map (
    system:
    sudoers.exact [
      "${system}/bin/switch-to-configuration"
      "switch"
    ]
  ) ([ profile ] ++ map (name: "${profile}/specialisation/${name}") specialisations);

  forSudo = [
    (sudoers.activating rebuild verbs [ ])
    (sudoers.matching nixEnv "-p ${profile} --switch-generation [0-9]+")
  ]
  ++ map (sudoers.activating rebuild [ "switch" ]) keeping;

  # sudo-rs has no regular expressions, so each argv is written out.
  exactHosts = if sudoers.pinnedHost == "" then hosts else [ sudoers.pinnedHost ];
  forSudoRs = [
    "${
      sudoers.exact [
        nixEnv
        "-p"
        profile
        "--switch-generation"
      ]
    } *"
  ]
  ++ lib.concatMap (
    host:
    let
      argv =
        verb: more:
        sudoers.exact (
          [
            rebuild
            verb
            "--flake"
            "${sudoers.reference}#${host}"
          ]
          ++ sudoers.flags
          ++ more
        );
    in
    map (verb: argv verb [ ]) verbs ++ map (argv "switch") keeping
  ) exactHosts;

  rulesOf = commands: [
    {
      users = [ user ];
      runAs = "root";
      commands = map (command: {
        inherit command;
        options = [ "NOPASSWD" ];
      }) (commands ++ reactivating);
    }
  ];

  usesSudoRs = config.security.sudo-rs.enable;
  isPlain = word: builtins.match "[A-Za-z0-9_./@+-]+" word != null;
in
{
  imports = [ ./system.nix ];

  options = {
    programs.nix-agent.privilegedAutomation = {
      hosts = mkOption {
        type = types.listOf types.str;
        default = [ config.networking.hostName ];
        defaultText = lib.literalExpression "[ config.networking.hostName ]";
        description = "Under sudo-rs, the names in `nixosConfigurations` that may be activated, unless `flake` names one.";
      };

      specialisations = mkOption {
        type = types.listOf types.str;
        default = lib.attrNames config.specialisation;
        defaultText = lib.literalExpression "lib.attrNames config.specialisation";
        description = "The specialisations that a switch or a rollback may keep running.";
      };
    };

    # A specialisation sees no specialisations, yet its rules are the ones in force while it runs.
    specialisation = mkOption {
      type = types.attrsOf (
        types.submodule (local: {
          config.configuration = lib.mkIf (cfg.enable && local.config.inheritParentConfig) {
            programs.nix-agent.privilegedAutomation.specialisations = lib.mkDefault specialisations;
          };
        })
      );
    };
  };

  config = lib.mkIf (cfg.enable && cfg.privilegedAutomation.enable && cfg.flake != null) {
    security.sudo.extraRules = lib.mkIf (!usesSudoRs) (rulesOf forSudo);
    security.sudo-rs.extraRules = lib.mkIf usesSudoRs (rulesOf forSudoRs);

    assertions = [
      {
        assertion = usesSudoRs || config.security.sudo.enable;
        message = "programs.nix-agent.privilegedAutomation needs security.sudo or security.sudo-rs.";
      }
      {
        assertion = lib.all isPlain specialisations;
        message = "A sudo rule cannot express a specialisation of programs.nix-agent.privilegedAutomation: use letters, digits and _.@+- alone.";
      }
      {
        assertion = !usesSudoRs || lib.all isPlain ([ sudoers.reference ] ++ exactHosts);
        message = "sudo-rs cannot express programs.nix-agent.flake or its host: use letters, digits and _./@+- alone, with no query, or use security.sudo.";
      }
      {
        assertion = !usesSudoRs || lib.versionAtLeast config.security.sudo-rs.package.version "0.2.13";
        message = "sudo-rs cannot express nix-agent's rollback rule before version 0.2.13.";
      }
    ];
  };
}
