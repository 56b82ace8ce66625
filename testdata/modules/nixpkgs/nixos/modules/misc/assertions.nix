{ lib, ... }:
{
  options = lib.genAttrs [ "assertions" "warnings" ] (
    _:
    lib.mkOption {
      type = lib.types.listOf lib.types.unspecified;
      default = [ ];
      internal = true;
    }
  );
}
