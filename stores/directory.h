// A directory as a tree of objects.

#ifndef STORES_DIRECTORY_H_
#define STORES_DIRECTORY_H_

#include <memory>
#include <string>

#include "stores/object_tree.h"

namespace gpureduce::stores {

// Symbolic links are followed if they end up inside `root`. One that leads outside or nowhere is a
// NotFound error. A file that is open for writing cannot be read, since it may be half written.
std::shared_ptr<const ObjectTree> DirectoryTree(std::string root);

// The same for any path that the process can open, from its working directory.
std::shared_ptr<const ObjectTree> PathTree();

}  // namespace gpureduce::stores

#endif  // STORES_DIRECTORY_H_
