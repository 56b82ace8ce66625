{ lib, ... }:
{
  options.meta = lib.genAttrs [ "maintainers" "teams" "doc" ] (
    _:
    lib.mkOption {
      type = lib.mkOptionType {
        name = "ignored";
        merge = _: _: null;
      };
      default = null;
      internal = true;
    }
  );
}
