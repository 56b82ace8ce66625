# Turns any value into JSON. A set is read only as far as could be shown, and a
# child that fails becomes a placeholder. Anything else fails as Nix would.
{ options, request }:
let
  inherit (builtins)
    attrNames
    isAttrs
    stringLength
    toJSON
    tryEval
    typeOf
    ;

  isPackage = value: value.type or null == "derivation";
  isOpaque = value: value ? outPath || value ? __toString || value ? __functor;

  # A definition still holds the wrappers below its top level.
  unwrap =
    value:
    let
      kind = options.kindOf value;
    in
    if kind == "override" || kind == "order" then
      unwrap value.content
    else if kind == "if" then
      (if value.condition then unwrap value.content else "<mkIf false>")
    else
      value;

  isSet = value: isAttrs value && !isOpaque value && !(tryEval (isPackage value)).value;

  whole =
    wrapped:
    let
      value = unwrap wrapped;
    in
    {
      lambda = "<function>";
      path = toString value;
      list = map whole value;
      set =
        if isPackage value then
          "<package ${value.name or "without a name"}>"
        else if !isOpaque value then
          builtins.mapAttrs (_: whole) value
        else if value ? outPath || value ? __toString then
          toString value
        else
          "<function>";
    }
    .${typeOf value} or value;

  leaf = room: value: {
    inherit value;
    room = room - stringLength (toJSON value);
  };

  # Each result holds the room that is left; below zero the reading stops.
  within =
    room: guide: trail: wrapped:
    let
      value = unwrap wrapped;
      names = attrNames value;
      node = if guide == null then null else options.opened guide;
      add =
        done: name:
        let
          next = attemptWithin done.room (options.child node name) (trail ++ [ name ]) value.${name};
        in
        if done.room < 0 then
          done
        else
          {
            inherit (next) room;
            value = done.value // {
              ${name} = next.value;
            };
          };
    in
    if isSet value then
      builtins.foldl' add {
        room = room - stringLength (toJSON names);
        value = { };
      } names
    else
      leaf room (whole value);

  # tryEval lets an abort or a type error through. After one, the caller asks
  # again with `trace` to learn whose it was, and then with that one in `skip`.
  attemptWithin =
    room: guide: trail: value:
    let
      result = within room guide trail value;
      tried = tryEval (builtins.seq result.room true);
      isOption = guide ? option && (guide.option.loc or null) == guide.path;
      isUnset = (tryEval (isOption && guide.definitions == [ ])).value;
      announce =
        if request.trace or false then builtins.trace "nix-agent reads ${toJSON trail}" else x: x;
    in
    if builtins.elem trail (request.skip or [ ]) then
      leaf room "<error>"
    else
      announce (
        if (tryEval (isOption && options.isObsolete guide.option)).value then
          leaf room "<obsolete>"
        else if tried.success then
          result
        else
          leaf room (if isUnset then "<unset>" else "<error>")
      );

  orNames =
    value: result:
    if result.room < 0 && isAttrs result.value then
      { names = attrNames (unwrap value); }
    else
      { inherit (result) value; };
in
{
  value =
    guide: trail: value:
    orNames value (within request.room guide trail value);
  attempt =
    guide: trail: value:
    orNames value (attemptWithin request.room guide trail value);
}
