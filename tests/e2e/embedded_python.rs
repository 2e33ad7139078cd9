use crate::harness::{REPOSITORY, Runnable, World};

/// The worker runs under the user's own interpreter, which may have no package at all. A framework's plugin imports its
/// framework inside its functions, once a node names it, and so it does the modules that extend LangGraph.
#[test]
fn the_worker_imports_only_the_standard_library() {
    const LIST_OTHERS: &str = "
import ast, pathlib, sys
files = list(pathlib.Path(sys.argv[1]).rglob('*.py'))
print(len(files), 'files')
for file in files:
    if file.match('_frameworks/graph_*.py'):
        continue
    for statement in ast.parse(file.read_text()).body:
        names = [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []
        if isinstance(statement, ast.ImportFrom) and statement.level == 0:
            names = [statement.module]
        for name in names:
            if name.split('.')[0] not in {'binex', '_binex_recorder', *sys.stdlib_module_names}:
                print(file, name)
";
    let world = World::new();
    let listed =
        world.program("python3").args(["-c", LIST_OTHERS, &format!("{REPOSITORY}/daemon/python")]).outcome().exits(0);
    let (count, others) = listed.stdout.split_once(" files\n").unwrap();
    assert!(count.parse::<usize>().unwrap() > 10);
    assert_eq!(others, "");
}
