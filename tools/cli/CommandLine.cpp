#include "tools/cli/CommandLine.h"

#include "support/Error.h"
#include "support/Spelling.h"
#include "tools/cli/FlagGroups.h"

#include <CLI/CLI.hpp>

#include <algorithm>

namespace mw {

/// For a command's own flag, the end of the groups.
static auto groupOf(const Flag &flag) {
  return std::ranges::find_if(kFlagGroups, [&](const FlagGroup &group) {
    return std::ranges::count(group.flags, flag.name) > 0;
  });
}

/// Empty for a flag that the help leaves out.
static std::string headingOf(const Flag &flag, const Command &command) {
  std::string_view heading =
      groupOf(flag) == kFlagGroups.end() ? "Options" : groupOf(flag)->heading;
  bool isListed = std::ranges::none_of(command.unlisted, [&](std::string_view each) {
    return each == heading || each == flag.name;
  });
  return std::string(isListed ? heading : "");
}

static void declare(CLI::App &app, const Command &command, const std::string &program,
                    Request &request) {
  app.footer("Example:\n  " + program + command.example);
  app.allow_extras();
  for (const Command::Operand &operand : command.operands)
    app.add_option_function<std::string>(
           operand.name, [&request](const std::string &word) { request.operands.push_back(word); },
           operand.help)
        ->required();

  Flags flags = command.flags;
  std::ranges::stable_sort(flags, {}, groupOf);
  for (const Flag &flag : flags) {
    auto add = [&](const std::string &name, const std::string &letter, const std::string &heading) {
      auto set = [&request, &command, name](const Setting::Value &value) {
        request.set(command.flags, name, value);
      };
      std::string names = letter + "--" + name;
      if (flag.placeholder)
        app.add_option_function<std::string>(names, set, flag.help)
            ->type_name(flag.placeholder)
            ->trigger_on_parse()
            ->group(heading);
      else
        app.add_flag_callback(names, [set] { set(true); }, flag.help)->group(heading);
    };
    std::string alias = flag.alias ? flag.alias : "";
    add(flag.name, alias.size() == 1 ? "-" + alias + "," : "", headingOf(flag, command));
    if (alias.size() > 1)
      add(alias, "", "");
  }
}

static void refuseExtras(const CLI::App &app, const Command &command) {
  std::vector<std::string> extras = app.remaining(), words;
  if (extras.empty())
    return;
  std::string word = extras.front().substr(0, extras.front().find('='));
  if (word.starts_with('-'))
    refuseOption(app.get_name(), word, command.flags + Flags{{"help"}});
  for (const Command::Operand &operand : command.operands)
    words.push_back(std::string("one ") + operand.name);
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

std::optional<Request> parseCommandLine(int argc, char **argv, const Command &program) {
  CLI::App app(program.summary, program.name);
  Request request{program.name};
  declare(app, program, "", request);
  if (!parse(app, argc, argv))
    return std::nullopt;
  refuseExtras(app, program);
  return request;
}

std::optional<Request> parseCommandLine(int argc, char **argv, const Command &program,
                                        const std::vector<Command> &commands) {
  CLI::App app(program.summary, program.name);
  app.require_subcommand(1);
  Request request;
  std::vector<std::string> names;
  for (const Command &command : commands) {
    declare(*app.add_subcommand(command.name, command.summary), command, app.get_name() + " ",
            request);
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
  request.command = chosen.get_name();
  refuseExtras(chosen, commands[std::ranges::find(names, request.command) - names.begin()]);
  return request;
}

} // namespace mw
