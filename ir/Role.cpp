#include "ir/Role.h"

#include "ir/Program.h"
#include "ir/State.h"
#include "ir/Types.h"

namespace mw {

static func::FuncOp functionOf(BlockArgument argument) {
  return cast<func::FuncOp>(argument.getOwner()->getParentOp());
}

std::optional<Role> getDeclaredRole(BlockArgument argument) {
  auto name = functionOf(argument).getArgAttrOfType<StringAttr>(argument.getArgNumber(), kRoleAttr);
  if (!name)
    return std::nullopt;
  return static_cast<Role>(llvm::find(kDeclarableRoles, name.getValue()) -
                           kDeclarableRoles.begin());
}

void declareRole(BlockArgument argument, Role role) {
  functionOf(argument).setArgAttr(
      argument.getArgNumber(), kRoleAttr,
      StringAttr::get(argument.getContext(), kDeclarableRoles.at(llvm::to_underlying(role))));
}

std::vector<Role> getRoles(func::FuncOp function) {
  std::vector<Role> roles;
  for (BlockArgument argument : function.getArguments()) {
    Role ofWeight = elementOf(argument).isFloat() ? Role::Trained : Role::Frozen;
    bool isWeight = function.getArgAttr(argument.getArgNumber(), kWeightAttr) != nullptr;
    roles.push_back(getDeclaredRole(argument).value_or(isWeight ? ofWeight : Role::Data));
  }
  for (unsigned result : llvm::seq(function.getNumResults()))
    if (BlockArgument updated = getUpdatedArgument(function, result))
      roles[updated.getArgNumber()] = Role::State;
  return roles;
}

std::optional<SlotDimension> SlotDimension::parse(Attribute attribute) {
  auto pair = dyn_cast_if_present<ArrayAttr>(attribute);
  if (!pair || pair.size() != 2)
    return std::nullopt;
  auto state = dyn_cast<StringAttr>(pair[0]);
  auto dim = dyn_cast<IntegerAttr>(pair[1]);
  if (!state || !dim || !dim.getType().isSignlessInteger(64) || dim.getInt() < 0)
    return std::nullopt;
  return SlotDimension{state.getValue(), dim.getInt()};
}

void declareSlots(BlockArgument input, BlockArgument state, int64_t dim) {
  func::FuncOp function = functionOf(input);
  Builder b(function);
  function.setArgAttr(input.getArgNumber(), kSlotsAttr,
                      b.getArrayAttr({function.getArgAttr(state.getArgNumber(), kNameAttr),
                                      b.getI64IntegerAttr(dim)}));
}

} // namespace mw
