# Lists and describes a flake's options, packages and lib functions. A catalogue
# is a list of roots, each of which gives rows. A root's files say when its rows
# may have changed, so that only those roots are read again.
parts:
{ options, render }:
request: output:
let
  inherit (builtins)
    attrNames
    concatMap
    elem
    elemAt
    head
    isString
    tryEval
    ;
  inherit (request) extra;
  show = render { inherit options request; };

  orElse =
    fallback: value: if (tryEval (builtins.deepSeq value true)).success then value else fallback;
  textOf = value: orElse "" (if isString value then value else value.text or "");

  # As in render.nix, an error that tryEval lets through is traced, then skipped.
  guarded =
    trail: fallback: value:
    if elem trail (request.skip or [ ]) then
      fallback
    else if request.trace or false then
      builtins.trace "nix-agent reads ${builtins.toJSON trail}" (orElse fallback value)
    else
      orElse fallback value;

  field =
    path: name: value:
    guarded (
      path
      ++ [
        ""
        name
      ]
    ) "" (textOf value);

  row = path: detail: description: [
    path
    detail
    description
  ];

  rootsOf =
    set: rows:
    map (name: {
      path = [ name ];
      files = [ (builtins.unsafeGetAttrPos name set).file or "" ];
      rows = rows name;
    }) (attrNames set);

  # Without a configuration, the output is a nixpkgs' lib or packages.
  host =
    if request ? host then
      output.${request.host}
    else
      output.nixosSystem { modules = [ { nixpkgs.hostPlatform = extra.system; } ]; };
  system =
    if extra.input == "" then host else host.extendModules { modules = [ (parts.module extra) ]; };
  pkgs =
    if request ? host then
      host.pkgs or host._module.args.pkgs or host._module.specialArgs.pkgs
    else
      output.${extra.system} or { };
  lib = if request ? host then pkgs.lib else output;

  catalogue = parts.${extra.catalogue + "s"} {
    inherit
      system
      pkgs
      lib
      request
      options
      show
      guarded
      field
      row
      rootsOf
      orElse
      textOf
      ;
  };
  inherit (catalogue) roots;

  # Past too many errors, a root is listed by its name alone.
  rowsOf = root: if request.room < 0 then [ (row root.path "" "") ] else root.rows;

  described = catalogue.describe (head request.paths);

  answers = {
    outline = map (root: [
      root.path
      root.files
    ]) roots;
    rows = concatMap (
      range: builtins.genList (i: rowsOf (elemAt roots (head range + i))) (elemAt range 1 - head range)
    ) extra.ranges;
    option = described;
    package = described;
  };
in
answers.${request.kind}
