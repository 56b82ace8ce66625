# Builds a rig. Whatever needs a look inside a package or a doc is done by a
# builder, so evaluation imports from no derivation.
{
  pkgs,
  name,
  modules,
  config,
}:
let
  inherit (pkgs) lib runCommand writeText;
  quote = lib.escapeShellArg;
  eachRiglet = riglets: script: lib.concatStrings (lib.mapAttrsToList script riglets);
  inherit (config) riglets;
  drvName = lib.strings.sanitizeDerivationName name;

  asPackage =
    tool:
    if lib.isDerivation tool then
      lib.getBin tool
    else
      runCommand "script" { }
        "mkdir -p $out/bin; install -m755 ${quote "${tool}"} $out/bin/${quote (baseNameOf tool)}";
  programsOf = tools: lib.concatMapStringsSep " " (tool: "${asPackage tool}/bin/*") tools;

  configRoot = runCommand "${drvName}-config" { } ''
    mkdir $out
    ${eachRiglet (lib.filterAttrs (_: r: r.configFiles != null) riglets) (
      riglet: r: ''
        cd ${quote "${r.configFiles}"}
        find -L . -type f | while IFS= read -r file; do
          if [ -e "$out/$file" ] && ! cmp -s "$file" "$out/$file"; then
            echo "riglet ${riglet}: another riglet has a different config file $file" >&2
            exit 1
          fi
          mkdir -p "$(dirname "$out/$file")"
          ln -sf "$PWD/$file" "$out/$file"
        done
      ''
    )}
  '';

  toolRoot = runCommand "${drvName}-tools" { } ''
    mkdir -p $out/bin claimed
    shopt -u nullglob
    # The same program from two riglets is one tool.
    claim() {
      tool=''${2##*/}
      [ -e "$2" ] || { echo "riglet $1: ''${2%/*} holds no program" >&2; exit 1; }
      if [ -e "claimed/$tool" ]; then
        cmp -s "claimed/$tool" "$2" && return 1
        echo "riglet $1: two tools are named $tool: $(readlink "claimed/$tool") and $2" >&2
        exit 1
      fi
      ln -s "$2" "claimed/$tool"
    }
    ${eachRiglet riglets (
      riglet: r: ''
        for program in ${programsOf r.tools.wrapped}; do
          claim ${riglet} "$program" || continue
          printf "#!%s\nXDG_CONFIG_HOME=%s exec '%s' \"\$@\"\n" ${pkgs.runtimeShell} ${configRoot} \
            "$(printf %s "$program" | sed "s/'/'\\\\'''/g")" >"$out/bin/$tool"
          chmod +x "$out/bin/$tool"
        done
        for program in ${programsOf r.tools.unwrapped}; do
          claim ${riglet} "$program" || continue
          ln -s "$program" "$out/bin/$tool"
        done
      ''
    )}
  '';

  docRoot = runCommand "${drvName}-docs" { } ''
    mkdir $out
    ${eachRiglet (lib.filterAttrs (_: r: r.docs != null) riglets) (
      riglet: r: "ln -s ${quote "${r.docs}"} $out/${riglet}\n"
    )}
  '';

  # On one line, a description cannot pass for a heading or for another riglet.
  oneLine =
    text:
    toString (lib.filter (word: lib.isString word && word != "") (builtins.split "[[:space:]]+" text));
  fact = label: text: lib.optionalString (text != "") "- ${label}: ${oneLine text}\n";

  # Headings up to a depth, outside front matter and code blocks.
  contents = depth: ''
    awk 'NR == 1 && /^---/ { front = 1; next } front { front = !/^---/; next }
      /^ *(```|~~~)/ { code = !code } !code && /^#+ / && length($1) <= ${toString depth} { sub(/\r$/, ""); print "  - Line " NR ": " $0 }' "$doc"
  '';
  disclose = {
    lazy = "";
    shallow-toc = contents 2;
    deep-toc = contents 6;
    eager = ''printf '\n<doc>\n'; cat "$doc"; printf '\n</doc>\n' '';
  };

  manifest = lib.makeOverridable (
    {
      shownDocRoot ? docRoot,
      shownToolRoot ? toolRoot,
      shownConfigRoot ? configRoot,
      ...
    }:
    runCommand "${drvName}-RIG.md" { } ''
      exec >$out
      cat ${writeText "introduction" ''
        # Rig ${oneLine name}

        Each section is a skill. Read its doc when it applies, before acting, and not otherwise.
        Run its tools by the paths given; their settings are in ${shownConfigRoot}.
      ''}
      ${eachRiglet (lib.filterAttrs (_: r: r.meta.disclosure != "none") riglets) (
        riglet:
        {
          meta,
          docs,
          tools,
          ...
        }:
        lib.throwIf (meta.intent == "base")
          "The riglet ${riglet} has the intent \"base\", so its meta.disclosure must be \"none\"."
          ''
            cat ${
              writeText "riglet" (
                "\n## ${riglet}\n"
                + fact "What" meta.description
                + fact "Warning" (
                  if meta.broken then
                    "broken; do not use it"
                  else
                    lib.optionalString (lib.elem meta.status [
                      "draft"
                      "deprecated"
                    ]) meta.status
                )
                + fact "Keywords" (lib.concatStringsSep ", " meta.keywords)
                + fact "Use when" (lib.concatStringsSep "; " meta.whenToUse)
                + lib.optionalString (meta.whenToUse == [ ] && docs != null && meta.disclosure != "eager") (
                  fact "Use when" "you start"
                )
              )
            }
            for program in ${programsOf (tools.wrapped ++ tools.unwrapped)}; do
              printf -- '- Tool: %s/bin/%s\n' ${quote "${shownToolRoot}"} "''${program##*/}"
            done
            ${lib.optionalString (docs != null) ''
              doc=${quote "${docs}/${meta.mainDocFile}"}
              [ -f "$doc" ] || { echo "riglet ${riglet}: its docs lack $doc" >&2; exit 1; }
              printf -- '- Doc: %s\n' ${quote "${shownDocRoot}/${riglet}/${meta.mainDocFile}"}
              ${disclose.${meta.disclosure}}
            ''}
          ''
      )}
    ''
  ) { };

  mcpServers = lib.mapAttrs (
    server: settings:
    lib.throwIf (
      (settings.command == null) == (settings.url == null)
    ) "mcpServers.${server} needs either a command or a url." settings
  ) config.mcpServers;

  home = runCommand "rig-${drvName}" { } ''
    mkdir $out
    cp ${manifest} $out/RIG.md
    ln -s ${toolRoot}/bin $out/bin
    ln -s ${docRoot} $out/docs
    ln -s ${configRoot} $out/.config
  '';

  rig = home // {
    inherit
      configRoot
      docRoot
      home
      manifest
      mcpServers
      modules
      toolRoot
      ;
    riglets = lib.mapAttrs (_: riglet: riglet.meta) riglets;
    entrypoint = if config.entrypoint == null then null else config.entrypoint rig;
  };
in
rig
