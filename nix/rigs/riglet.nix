# What a riglet may declare.
{ lib, ... }:
let
  inherit (lib) mkOption types;
  optional =
    type: default: description:
    mkOption { inherit type default description; };
  texts = types.listOf types.str;
  programs = types.listOf (types.either types.package types.path);

  # Names become paths, and keys in a harness's settings.
  namedSetOf =
    options:
    mkOption {
      type = types.attrsOf (types.submodule { inherit options; });
      default = { };
      apply = lib.mapAttrs (
        name:
        lib.throwIf (
          builtins.match "[A-Za-z0-9][A-Za-z0-9_-]*" name == null
        ) "The name \"${name}\" may hold only letters, digits, _ and -."
      );
    };
in
{
  options = {
    riglets = namedSetOf {
      tools = optional (types.coercedTo programs (wrapped: { inherit wrapped; }) (
        types.submodule {
          options.wrapped =
            optional programs [ ]
              "Packages or scripts that run with the rig's XDG_CONFIG_HOME.";
          options.unwrapped = optional programs [ ] "Those that keep the user's own settings.";
        }
      )) { } "A list is taken as wrapped.";
      docs = optional (types.nullOr types.path) null "A folder that holds meta.mainDocFile.";
      configFiles =
        optional (types.nullOr types.path) null
          "A folder that is merged into the rig's .config.";

      meta = {
        description = mkOption { type = types.str; };
        intent = mkOption {
          type = types.enum [
            "base"
            "sourcebook"
            "toolbox"
            "cookbook"
            "playbook"
          ];
        };
        whenToUse = optional texts [ ] "When to read the docs. Empty means at the start.";
        keywords = optional texts [ ] "Words that the docs are about.";
        mainDocFile = optional types.str "SKILL.md" "Where reading begins.";
        disclosure = optional (types.enum [
          "none"
          "lazy"
          "shallow-toc"
          "deep-toc"
          "eager"
        ]) "lazy" "How much of the docs RIG.md holds.";
        status = optional (types.enum [
          "stable"
          "experimental"
          "draft"
          "deprecated"
          "example"
        ]) "experimental" "How far to rely on it.";
        version = optional types.str "0.1.0" "Its version.";
        broken = optional types.bool false "Whether RIG.md warns against it.";
      };
    };

    mcpServers = namedSetOf {
      command =
        optional (types.nullOr types.package) null
          "A package whose main program serves MCP on stdio.";
      args = optional texts [ ] "Its arguments.";
      env = optional (types.attrsOf types.str) { } "Its environment, which the store makes public.";
      url = optional (types.nullOr types.str) null "Or the address of a remote server.";
      useSSE = optional types.bool false "Whether that server speaks the older SSE transport.";
      headers = optional (types.attrsOf types.str) { } "Its HTTP headers, which the store makes public.";
    };

    entrypoint = optional (types.nullOr (
      types.unique { message = "A rig has one entrypoint."; } types.raw
    )) null "A function from the rig to a package with one program.";
  };
}
