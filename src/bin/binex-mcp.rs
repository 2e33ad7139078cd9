fn main() {
    binex_mcp_bridge::main();
}
