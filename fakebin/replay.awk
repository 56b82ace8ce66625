# Logs the command line in FAKE_LINE, and prints the shell code of its reply.
# Replies to one command line are used in order, and the last one repeats.

function replaced(text, old, new,    done, at) {
  while ((at = index(text, old)) > 0) {
    done = done substr(text, 1, at - 1) new
    text = substr(text, at + length(old))
  }
  return done text
}

function matches(pattern, text) {
  if (pattern !~ /\*$/) return pattern == text
  return index(text, substr(pattern, 1, length(pattern) - 1)) == 1
}

BEGIN {
  root = ENVIRON["FAKE_ROOT"]
  calls = root "/calls"
  asked = replaced(ENVIRON["FAKE_LINE"], root, "@ROOT@")
}

/^\$ / {
  if (wanted = matches(substr($0, 3), asked)) {
    pattern = substr($0, 3)
    replies++
  }
  next
}

wanted {
  kind = substr($0, 1, 2)
  text = replaced(substr($0, 3), "@ROOT@", root)
  quoted = "'" replaced(text, "'", "'\\''") "'"
  if (kind ~ /^[12]\|/) text = "printf '%s\\n' " quoted " >&" substr(kind, 1, 1)
  else if (kind ~ /^[12]%/) text = "printf '%b' " quoted " >&" substr(kind, 1, 1)
  else if (kind == "? ") text = "exit " text
  else if (kind != "! ") next
  code[replies] = code[replies] text "\n"
}

END {
  if (!replies) {
    print "UNEXPECTED " asked >>calls
    print "echo 'fake: no reply for this command' >&2; exit 97"
    exit
  }
  while ((getline earlier <calls) > 0) turn += matches(pattern, earlier)
  close(calls)
  print asked >>calls
  print code[turn < replies ? turn + 1 : replies]
}
