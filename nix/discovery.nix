# Lists and describes a flake's options, packages and lib functions. A catalogue
# is a list of roots, each of which gives rows. A root's files say when its rows
# may have changed, so that only those roots are read again.
{ options, render }:
request: output:
let
  inherit (builtins)
    attrNames
    concatMap
    elem
    elemAt
    filter
    head
    isAttrs
    isFunction
    isString
    length
    tail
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

  # An input, wired to its own inputs as the user's flake.lock has them.
  input =
    key:
    let
      node = extra.inputs.${key};
      source = builtins.fetchTree node.locked;
      inputs = builtins.mapAttrs (_: input) node.inputs;
      outputs = (import (source.outPath + "/${node.dir}/flake.nix")).outputs (
        inputs // { inherit self; }
      );
      self = outputs // source // { inherit inputs outputs; };
    in
    if node.flake then self else source;

  extraModule =
    let
      flake = input extra.input;
      offered = builtins.foldl' (found: name: flake.${name} or found) { } extra.moduleOutputs;
    in
    if extra.module != [ ] then
      builtins.foldl' (set: name: set.${name}) flake extra.module
    else if offered == { } then
      throw "That input has no ${toString extra.moduleOutputs}. Pass module as INPUT.OUTPUT.NAME; its outputs are: ${
        toString (attrNames flake.outputs or { })
      }"
    else
      offered.default or { imports = builtins.attrValues offered; };

  # Without a configuration, the output is a nixpkgs' lib or packages.
  host =
    if request ? host then
      output.${request.host}
    else
      output.nixosSystem { modules = [ { nixpkgs.hostPlatform = extra.system; } ]; };
  system = if extra.input == "" then host else host.extendModules { modules = [ extraModule ]; };
  pkgs =
    if request ? host then
      host.pkgs or host._module.args.pkgs or host._module.specialArgs.pkgs
    else
      output.${extra.system} or { };
  lib = if request ? host then pkgs.lib else output;

  ## Options

  isOption = value: options.kindOf value == "option";
  isListed =
    option:
    !(option.internal or false)
    && !elem (option.visible or true) [
      false
      "transparent"
    ];
  opens =
    option:
    !(option.internal or false)
    && elem (option.visible or true) [
      true
      "transparent"
    ];
  namesIn = set: filter (name: name != "_module" && name != "_freeformOptions") (attrNames set);

  # The options of a type's submodule, and the placeholders that lead to them.
  inside =
    placeholders: type:
    let
      nested = type.nestedTypes or { };
      placeholder = {
        attrsOf = [ "<name>" ];
        lazyAttrsOf = [ "<name>" ];
        listOf = [ "*" ];
      };
      further = placeholders ++ placeholder.${type.name} or [ ];
    in
    if
      elem (type.name or null) [
        "submodule"
        "attrTag"
      ]
    then
      [
        {
          inherit placeholders;
          options = type.getSubOptions [ ];
        }
      ]
    else if length placeholders > 1 || !(type ? name) then
      [ ]
    else
      concatMap (name: if nested ? ${name} then inside further nested.${name} else [ ]) [
        "elemType"
        "finalType"
        "left"
        "right"
      ];

  declared =
    path: set:
    concatMap (
      name:
      let
        option = set.${name};
        here = path ++ [ name ];
      in
      if isOption option then
        [
          {
            path = here;
            inherit option;
          }
        ]
      else
        declared here option
    ) (namesIn set);

  # A real user's options, unlike the type's, include those of the modules that the user imports.
  homeUsers = attrNames (system.config.home-manager.users or { });
  homeOptions =
    user:
    (options.opened (
      builtins.foldl' options.child (options.top system) [
        "home-manager"
        "users"
        user
      ]
    )).options or { };
  homeUser = if elem request.user homeUsers then request.user else head homeUsers;
  isHomeUsers =
    path:
    path == [
      "home-manager"
      "users"
    ]
    && homeUsers != [ ];

  optionRows =
    depth:
    { path, option, ... }:
    guarded path [ ] (
      (
        if isListed option then
          [
            [
              path
              (field path "type" option.type.description or "")
              (field path "description" option.description or "")
            ]
          ]
        else
          [ ]
      )
      ++ (
        if opens option && depth < 4 && !isHomeUsers path then
          concatMap (
            sub: concatMap (optionRows (depth + 1)) (declared (path ++ sub.placeholders) sub.options)
          ) (inside [ ] option.type or { })
        else
          [ ]
      )
    );

  findOption =
    done: rest: here:
    let
      subs = inside [ ] here.type or { };
      skipped = length (head subs).placeholders;
      taken = builtins.genList (elemAt rest) skipped;
      left = builtins.genList (i: elemAt rest (i + skipped)) (length rest - skipped);
      missing = names: {
        missing = {
          depth = length done;
          inherit names;
        };
      };
      listed = filter (name: !isOption here.${name} || isListed here.${name}) (namesIn here);
    in
    if rest == [ ] then
      (if isOption here then describeOption done here else { children = map (name: [ name ]) listed; })
    else if isHomeUsers done && elem (head rest) homeUsers then
      findOption (done ++ [ (head rest) ]) (tail rest) (homeOptions (head rest))
    else if isOption here then
      (
        if subs == [ ] || length rest < skipped then
          missing [ ]
        else
          findOption (done ++ taken) left (head subs).options
      )
    else if here ? ${head rest} then
      findOption (done ++ [ (head rest) ]) (tail rest) here.${head rest}
    else
      missing listed;

  describeOption =
    path: option:
    let
      shown =
        name: value:
        if options.kindOf value == "literalExpression" || options.kindOf value == "literalMD" then
          { value = value.text; }
        else
          show.attempt null [ name ] value;
      written = name: guarded [ name "text" ] { value = "<error>"; } (shown name option.${name});
    in
    {
      type = textOf option.type.description or "";
      description = textOf option.description or "";
      default =
        if option ? defaultText then
          written "defaultText"
        else if option ? default then
          written "default"
        else
          null;
      example = if option ? example then written "example" else null;
      position = head (
        option.declarationPositions or [ ]
        ++ map (file: { file = toString file; }) option.declarations or [ ]
        ++ [ null ]
      );
      children = guarded path [ ] (
        concatMap (sub: map (name: sub.placeholders ++ [ name ]) (namesIn sub.options)) (
          inside [ ] option.type or { }
        )
      );
    };

  ## Packages

  isPackage = value: value.type or null == "derivation";
  versionOf = package: textOf package.version or (builtins.parseDrvName package.name).version;

  # nixpkgs hides python3Packages from searches, as a second name, but it is the name to write.
  packageRows =
    path: value:
    guarded path [ ] (
      if !isAttrs value then
        [ ]
      else if isPackage value then
        [
          [
            path
            (versionOf value)
            (field path "description" value.meta.description or "")
          ]
        ]
      else if
        (value.recurseForDerivations or false || path == [ "python3Packages" ]) && length path < 4
      then
        concatMap (name: packageRows (path ++ [ name ]) value.${name}) (attrNames value)
      else
        [ ]
    );

  findPackage =
    depth: rest: here:
    let
      meta = here.meta or { };
      listOf = value: if builtins.isList value then value else [ value ];
      licences = listOf meta.license or [ ];
      place = builtins.match "(.*):([0-9]+)" meta.position or "";
    in
    if rest != [ ] && isAttrs here && here ? ${head rest} then
      findPackage (depth + 1) (tail rest) here.${head rest}
    else if rest != [ ] || !isAttrs here then
      {
        missing = {
          depth = if rest == [ ] then depth - 1 else depth;
          names = if isAttrs here then attrNames here else [ ];
        };
      }
    else if !isPackage here then
      { children = map (name: [ name ]) (attrNames here); }
    else
      {
        version = versionOf here;
        description = textOf meta.description or "";
        homepage = textOf (head (listOf meta.homepage or [ ] ++ [ "" ]));
        license = orElse [ ] (
          map (l: if isString l then l else l.spdxId or l.shortName or l.fullName or "unknown") licences
        );
        main_program = textOf meta.mainProgram or "";
        unfree = orElse false (meta.unfree or (builtins.any (l: !(l.free or true)) licences));
        broken = orElse false meta.broken or false;
        position =
          if place == null then
            null
          else
            {
              file = head place;
              line = builtins.fromJSON (elemAt place 1);
            };
      };

  ## Functions

  isCallable = value: isFunction value || value ? __functor;

  functionRows =
    path: set: name:
    let
      value = set.${name};
      here = path ++ [ name ];
      position = builtins.unsafeGetAttrPos name set;
    in
    guarded here [ ] (
      if isCallable value || options.kindOf value == "option-type" then
        [
          [
            ([ "lib" ] ++ here)
            (if position == null then "" else "${position.file}:${toString position.line}")
            ""
          ]
        ]
      else if
        isAttrs value
        && length here < 3
        && !elem name [
          "maintainers"
          "teams"
          "licenses"
          "systems"
        ]
      then
        concatMap (functionRows here value) (attrNames value)
      else
        [ ]
    );

  rootsOf =
    set: rows:
    map (name: {
      path = [ name ];
      files = [ (builtins.unsafeGetAttrPos name set).file or "" ];
      rows = rows name;
    }) (attrNames set);

  catalogues = {
    option =
      map
        (root: {
          inherit (root) path;
          files = map toString root.option.declarations or [ ];
          rows = optionRows 0 root;
        })
        (
          declared [ ] system.options
          ++ (
            if homeUsers == [ ] then
              [ ]
            else
              declared [ "home-manager" "users" homeUser ] (homeOptions homeUser)
          )
        );
    package = rootsOf pkgs (name: packageRows [ name ] pkgs.${name});
    function = rootsOf lib (functionRows [ ] lib);
  };
  roots = catalogues.${extra.catalogue};

  # Past too many errors, a root is listed by its name alone.
  rowsOf =
    root:
    if request.room < 0 then
      [
        [
          root.path
          ""
          ""
        ]
      ]
    else
      root.rows;

  path = head request.paths;
  atHome = [
    "home-manager"
    "users"
    homeUser
  ]
  ++ path;
  direct = findOption [ ] path system.options;
  inHome = findOption [ ] atHome system.options;

  answers = {
    outline = map (root: [
      root.path
      root.files
    ]) roots;
    rows = concatMap (
      range: builtins.genList (i: rowsOf (elemAt roots (head range + i))) (elemAt range 1 - head range)
    ) extra.ranges;
    option =
      if direct ? missing && homeUsers != [ ] && !(inHome ? missing) then
        inHome // { path = atHome; }
      else
        direct // { inherit path; };
    package = findPackage 0 path pkgs // {
      inherit path;
    };
  };
in
answers.${request.kind}
