#include "tools/cli/CommandLine.h"

#include "support/Error.h"
#include "support/Spelling.h"

#include <CLI/CLI.hpp>
#include <algorithm>

namespace mw {

static void declare(CLI::App &app, const Command &command, const std::string &program,
                    CommandLine &line) {
  app.footer("Example:\n  " + program + command.example);
  app.allow_extras();
  for (const Flag &word : command.positionals)
    app.add_option_function<std::string>(
           word.names, [&line](const std::string &value) { line.positionals.push_back(value); },
           word.help)
        ->required();
  for (const Flags &group : command.flags) {
    for (const Flag &flag : group) {
      std::string name = flag.names;
      name.erase(0, name.find("--") + 2);
      auto add = [&line, name](const std::string &value) { line.flags[name].push_back(value); };
      if (flag.value)
        app.add_option_function<std::string>(flag.names, add, flag.help)
            ->type_name(flag.value)
            ->trigger_on_parse();
      else
        app.add_flag_callback(flag.names, [add] { add(""); }, flag.help);
    }
  }
}

static void refuseExtras(const CLI::App &app, const Command &command) {
  std::vector<std::string> extras = app.remaining(), known, words;
  if (extras.empty())
    return;
  for (const CLI::Option *option : app.get_options())
    for (const std::string &name : option->get_lnames())
      known.push_back("--" + name);
  std::string word = extras.front().substr(0, extras.front().find('='));
  if (word.starts_with('-'))
    throw InputError(app.get_name() + " has no option " + word + suggestion(word, known));
  for (const Flag &positional : command.positionals)
    words.push_back(std::string("one ") + positional.names);
  throw InputError(app.get_name() + " takes " +
                   (words.empty() ? "only options" : join(words, " and ")) +
                   ", but there is also '" + extras.front() + "'");
}

/// False if it has printed the help or the version.
static bool parse(CLI::App &app, int argc, char **argv) {
  app.set_version_flag("--version", app.get_name() + " " MW_VERSION);
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::Success &request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError &error) {
    throw InputError(std::string(error.what()) + "; see --help");
  }
}

std::optional<CommandLine> parseCommandLine(int argc, char **argv, const Command &program) {
  CLI::App app(program.summary, program.name);
  CommandLine line{program.name};
  declare(app, program, "", line);
  if (!parse(app, argc, argv))
    return std::nullopt;
  refuseExtras(app, program);
  return line;
}

std::optional<CommandLine> parseCommandLine(int argc, char **argv, const Command &program,
                                            const std::vector<Command> &commands) {
  CLI::App app(program.summary, program.name);
  app.require_subcommand(1);
  CommandLine line;
  std::vector<std::string> names;
  for (const Command &command : commands) {
    declare(*app.add_subcommand(command.name, command.summary), command, app.get_name() + " ",
            line);
    names.emplace_back(command.name);
  }
  app.footer(std::string("Example:\n  ") + program.example);
  if (argc < 2)
    throw InputError("which command?\n" + app.help());
  if (std::string first = argv[1]; !first.starts_with('-') && !std::ranges::count(names, first))
    throw InputError("'" + first + "' is not a command" + suggestion(first, names));
  if (!parse(app, argc, argv))
    return std::nullopt;
  const CLI::App &chosen = *app.get_subcommands().front();
  line.command = chosen.get_name();
  refuseExtras(chosen, commands[std::ranges::find(names, line.command) - names.begin()]);
  return line;
}

} // namespace mw
