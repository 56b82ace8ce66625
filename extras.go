package main

func everyTool() []tool { return coreTools() }
